// Package intercept is the part of a gateway that answers in a server's place. For the hosts
// that need it, it ends TLS, judges each request, puts secrets into its headers, and takes
// them out of the response. It also stands before the caller's SSH agent.
//
// Only the second program links it.
package intercept
