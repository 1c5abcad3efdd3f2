package steps

import (
	"io"
	"os"
	"time"

	"github.com/contain/contain/internal/diagnose/history"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// maxAccount is far more than the largest timeline.
const maxAccount = 64 << 20

// attachAccounts has the step's journal write the timeline and the summary, when the guest does not.
// An isolated guest must not hold their files, so it gets a pipe for each in inner.
func (s *step) attachAccounts(inner *wire.Diagnosis) (pipes []*os.File, err error) {
	own := s.plan.Diagnosis
	unsampled := history.New(own) // for a guest that dies
	if !s.isolated {
		return nil, unsampled.Attach(s.journal)
	}
	for _, account := range []struct {
		what       string
		own        wire.Journal
		inner      *wire.Journal
		renderBare func(*report.Report) []byte
	}{
		{"timeline", own.Timeline, &inner.Timeline, unsampled.Timeline},
		{"summary", own.Summary, &inner.Summary, unsampled.Summary},
	} {
		if account.own == (wire.Journal{}) {
			continue
		}
		source, pipe, err := os.Pipe()
		if err == nil {
			account.inner.Report, pipes = pipe, append(pipes, pipe)
			err = s.journal.Attach(account.what, account.own, collect(source, account.renderBare))
		} else {
			account.own.Report.Close()
		}
		if err != nil {
			return pipes, err
		}
	}
	return pipes, nil
}

// collect reads source to its end, and closes it. The function that it returns
// gives what was read, or else what renderBare makes of the result.
func collect(source *os.File, renderBare func(*report.Report) []byte) func(*report.Report) []byte {
	collected := make(chan []byte, 1)
	go func() {
		defer source.Close()
		content, err := io.ReadAll(io.LimitReader(source, maxAccount))
		if err != nil {
			content = nil
		}
		collected <- content
	}()
	return func(result *report.Report) []byte {
		_ = source.SetReadDeadline(time.Now().Add(drainPatience)) // which fails once all has been read
		if content := <-collected; len(content) > 0 && result.Reason != report.SupervisorLost {
			return content
		}
		return renderBare(result)
	}
}
