package supervisor

// standAlone does nothing: see terminated.
func (p *process) standAlone() {}
