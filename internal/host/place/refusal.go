package place

import (
	"errors"
	"fmt"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/report"
)

// A Refusal is why one back end could not be had.
type Refusal struct {
	Backend report.Backend
	Err     error
}

// A RefusedError says in one line why none of the back ends could be had.
type RefusedError struct {
	Refusals []Refusal // at least one, in the order in which they were tried
	limited  bool
}

// Explain returns the error for a request that every back end refused.
func Explain(request Request, refusals []Refusal) error {
	return &RefusedError{Refusals: refusals, limited: request.Resources != nil}
}

func (e *RefusedError) Error() string {
	format, more := "the %s back end is not available: %v", "; nor is %s: %v"
	if e.limited {
		format, more = "the limits cannot be enforced with the %s back end: %v", "; nor with %s: %v"
	}
	var line strings.Builder
	for _, refusal := range e.Refusals {
		fmt.Fprintf(&line, format, refusal.Backend, refusal.Err)
		format = more
	}
	return line.String()
}

// Is matches [errors.ErrUnsupported]: this machine cannot give what was asked for.
func (e *RefusedError) Is(target error) bool { return target == errors.ErrUnsupported }

// Unwrap returns each back end's error.
func (e *RefusedError) Unwrap() []error {
	causes := make([]error, len(e.Refusals))
	for i, refusal := range e.Refusals {
		causes[i] = refusal.Err
	}
	return causes
}

// SamplingRemedy is what can be done about a limit on memory or processes that the kernel cannot enforce.
func SamplingRemedy() string {
	return "use " + config.Name("SampledLimits") + ", to have the workload watched and ended when it passes the limit"
}
