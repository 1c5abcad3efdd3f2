// Package inside is the part of a sandbox's network that its init sets up.
//
// A socket stays in the network namespace in which it was made, whoever holds
// it. So the init makes sockets and hands them out, and the gateway, which lives
// in the machine's namespace, joins them to sockets of its own. No packet leaves.
//
// Each channel is a SOCK_SEQPACKET pair. To the gateway the init first sends the
// sockets that must exist before the leader does, each with its [Kind], and then
// [End]. After that, a byte that names an address family is answered with a new
// TCP socket, or with the number of an error.
package inside
