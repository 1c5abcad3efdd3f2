//go:build !linux

package place

// A Spare is a place that is made ahead of its workload. Only Linux has anything to make.
type Spare struct{}

// Spare returns nil.
func (*Place) Spare(func(string)) *Spare { return nil }

// Close does nothing.
func (*Spare) Close() {}
