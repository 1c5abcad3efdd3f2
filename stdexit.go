package contain

import (
	"os"
	"os/exec"
	"reflect"
	"unsafe"
)

// As lets [errors.As] find an [*exec.ExitError] with the leader's true status and
// usage, for code that knows only that type. Like os/exec, it gives none if the
// leader succeeded, and it gives none if the leader's end was not seen.
func (e *ExitError) As(target any) bool {
	std, ok := target.(**exec.ExitError)
	if !ok || e.ProcessState == nil || e.exit == nil || e.Success() {
		return false
	}
	// Package os has no way to make one. If its fields ever change, the answer is no.
	state := new(os.ProcessState)
	if reflect.TypeFor[os.ProcessState]().NumField() != 3 ||
		!setField(state, "pid", e.pid) || !setField(state, "status", e.exit.Status) || !setField(state, "rusage", new(e.exit.Usage)) {
		return false
	}
	*std = &exec.ExitError{ProcessState: state, Stderr: e.Stderr}
	return true
}

func setField[T any](state *os.ProcessState, name string, value T) bool {
	field, ok := reflect.TypeFor[os.ProcessState]().FieldByName(name)
	if ok = ok && field.Type == reflect.TypeFor[T](); ok {
		*(*T)(unsafe.Add(unsafe.Pointer(state), field.Offset)) = value
	}
	return ok
}
