package journal

import (
	"errors"
	"fmt"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// An attachment is another account of the result, which is written as the report is.
type attachment struct {
	what   string
	to     *Journal
	render func(*report.Report) []byte
}

// Attach has Finish write what render makes of the result to the place that to
// gives for a report, if it gives one. The journal owns the file in to even if
// there is an error. Call it before the journal is shared.
func (j *Journal) Attach(what string, to wire.Journal, render func(*report.Report) []byte) error {
	if to == (wire.Journal{}) {
		return nil
	}
	place, err := Open(to)
	if err == nil {
		err = place.Probe()
	}
	if err != nil {
		place.Close()
		return err
	}
	j.attached = append(j.attached, attachment{what, place, render})
	return nil
}

func (j *Journal) writeAttached(result *report.Report, p *progress, hurry <-chan struct{}) (failures error) {
	for _, a := range j.attached {
		if err := a.to.put(a.what, a.render(result), p, hurry); err != nil {
			failures = errors.Join(failures, fmt.Errorf("write the %s: %w", a.what, err))
		}
	}
	return failures
}
