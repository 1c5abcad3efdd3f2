// Package flush knows whether an overlay's layer is wholly on its disk. The kernel never
// flushes one, since it would flush the whole file system. So a file in the layer's directory
// names the boot in which it was mounted, and is removed once the layer has been flushed.
//
// It is apart from package layer because the supervisor uses it, and must import little.
package flush
