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
func Explain(_ Request, refusals []Refusal) error {
	err := errors.New("no back end is available")
	for i, refusal := range refusals {
		if i == 0 {
			err = fmt.Errorf("the %s back end is not available: %w", refusal.Backend, refusal.Err)
		} else {
			err = fmt.Errorf("%w; nor is %s: %w", err, refusal.Backend, refusal.Err)
		}
	}
	return err
}
