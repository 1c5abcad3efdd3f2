//go:build !linux

package native

// An Adopter is a host that inherits orphans, which only Linux allows.
type Adopter struct{}

// Adopt returns nil.
func Adopt() *Adopter { return nil }

// ReapOrphans does nothing.
func (*Adopter) ReapOrphans(int) {}

// Close does nothing.
func (*Adopter) Close() {}

// RemoveCgroup is never asked for on this system.
func RemoveCgroup(string) error { return nil }
