//go:build !linux

package relay

import "io"

func splicer(io.Writer, *source) func() { return nil }
