package host

// passInherited has nothing to do on a system whose workloads cannot be entered.
func (p *plan) passInherited() error { return nil }
