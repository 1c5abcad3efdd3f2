package host

import "io/fs"

// copyAccess has nothing to copy: a directory here has no group or mode.
func copyAccess(string, fs.FileInfo) error { return nil }
