// Package network holds the tests of --allow-host and --publish. They run in a
// network namespace of their own, which has only a loopback, against servers and
// a DNS server that they start.
package network
