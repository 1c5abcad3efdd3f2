package contain

func (r *run) planLog() error { return nil }
