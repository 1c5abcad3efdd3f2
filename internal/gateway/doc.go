// Package gateway is the companion that connects a sandbox to the hosts that it
// is allowed, and the machine to the ports that it publishes.
//
// It answers the sandbox's DNS queries itself. Each allowed name gets an address
// of its own inside, where the gateway listens on the allowed ports. A connection
// that arrives there is continued to that name, so nothing that the workload
// sends has a say in where it goes. Package inside has how the sockets get here.
package gateway

// Role is the gateway's argv[0].
const Role = "contain-gateway"
