package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"github.com/contain/contain/internal/state/journal"
	"github.com/contain/contain/internal/wire"
)

// openJournal opens the report and the event log, so that a path that cannot be
// written is an error before anything runs.
func (p *plan) openJournal(ctx context.Context) (err error) {
	to := &p.Start.Journal
	var eventsErr error
	// A descriptor that is not open must be found out before the report can take its number.
	if fd, named := descriptorNamed(p.EventsPath); named {
		eventsErr = checkWritable(fd)
	}
	if p.ReportPath != "" {
		if err := p.planReport(ctx, p.ReportPath, to); err != nil {
			return unwritable("report", p.ReportPath, err)
		}
	}
	if p.EventsPath != "" && eventsErr == nil {
		to.Events, eventsErr = p.openInPlace(ctx, p.EventsPath)
	}
	j, err := journal.Open(*to)
	if err == nil {
		err = j.Probe()
	}
	if err != nil {
		j.Close()
		return unwritable("report", p.ReportPath, err)
	}
	if p.journal = j; eventsErr != nil {
		return unwritable("event log", p.EventsPath, eventsErr)
	}
	return nil
}

func (p *plan) planReport(ctx context.Context, name string, to *wire.Journal) (err error) {
	info, err := os.Stat(name)
	if _, isDescriptor := descriptorNamed(name); isDescriptor || (err == nil && !info.Mode().IsRegular()) {
		to.Report, err = p.openInPlace(ctx, name)
		return err
	}
	if err != nil && (!errors.Is(err, fs.ErrNotExist) || os.IsPathSeparator(name[len(name)-1])) {
		return err
	}
	if target, err := filepath.EvalSymlinks(name); err == nil { // replace the file, not a link to it
		name = target
	}
	name, err = filepath.Abs(name)
	to.ReportDir, to.ReportName = filepath.Split(name)
	to.ReportDraft = ".contain-" + strconv.FormatUint(rand.Uint64(), 36)
	return err
}

func unwritable(what, name string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("cannot write the %s to %s: %w", what, name, err)
}
