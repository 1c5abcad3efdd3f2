package contain

func (r *run) planService() error { return nil }
