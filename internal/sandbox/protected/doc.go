// Package protected looks, after a run, at the paths that a sandbox could not
// protect with a mount. The supervisor does so, or the host if that has died.
package protected
