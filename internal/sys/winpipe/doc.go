// Package winpipe makes Windows pipes whose reads can be interrupted, which
// those of [os.Pipe] cannot reliably be, and looks into pipes without reading.
package winpipe
