package placement

import (
	"errors"
	"fmt"

	"github.com/contain/contain/report"
)

// A Refusal is why one back end could not be had.
type Refusal struct {
	Backend report.Backend
	Err     error
}

// Explain says in one line why none of the back ends could be had.
func Explain(request Request, refusals []Refusal) error {
	if len(refusals) == 0 {
		return errors.New("no back end is available")
	}
	first, more := "the %s back end is not available: %w", "%w; nor is %s: %w"
	if request.Resources != nil {
		first, more = "the limits cannot be enforced with the %s back end: %w", "%w; nor with %s: %w"
	}
	err := fmt.Errorf(first, refusals[0].Backend, refusals[0].Err)
	for _, refusal := range refusals[1:] {
		err = fmt.Errorf(more, err, refusal.Backend, refusal.Err)
	}
	return err
}
