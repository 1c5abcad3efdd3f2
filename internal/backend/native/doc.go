// Package native chooses among this system's back ends.
package native
