package registry

func self() Holder { return Holder{} }

// CutOff reports false, as a pipe cannot be deleted.
func (Entry) CutOff() bool { return false }
