package reserve

// Descriptors returns how many handles a process may open, which is more than it has a use for.
func Descriptors(int) (spare int, err error) { return 1 << 20, nil }
