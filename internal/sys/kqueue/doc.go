// Package kqueue waits for exits and hang-ups on macOS and FreeBSD.
package kqueue
