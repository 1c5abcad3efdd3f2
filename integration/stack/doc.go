// Package stack tests "contain up", and the Go package of the same name, on real projects.
package stack
