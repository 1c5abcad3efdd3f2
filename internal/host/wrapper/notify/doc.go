// Package notify relays a workload's sd_notify(3) messages to the service
// manager, which accepts them only from the service's main process.
package notify
