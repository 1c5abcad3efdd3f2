package testbed

// resetIgnoredSignals does nothing: there are none here.
func resetIgnoredSignals() {}
