// Package remedy pairs an error with what its reader can do about it.
package remedy

import "errors"

// An Error is a cause and its remedy.
type Error struct {
	Cause  error
	Remedy string
}

// For returns an error that says what would mend cause.
func For(cause error, remedy string) error { return &Error{cause, remedy} }

func (e *Error) Error() string { return e.Cause.Error() + "; " + e.Remedy }

func (e *Error) Unwrap() error { return e.Cause }

// Split returns the cause and the remedy in err, or err and "" if it has no remedy.
func Split(err error) (cause error, remedy string) { //nolint:revive,staticcheck // the error is a value here
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Cause, e.Remedy
	}
	return err, ""
}
