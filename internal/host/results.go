package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/contain/contain/internal/diagnose/history"
	"github.com/contain/contain/internal/state/journal"
	"github.com/contain/contain/internal/wire"
)

// results are the places to which a workload's result is written.
type results struct {
	journal   wire.Journal
	diagnosis wire.Diagnosis
}

// openResults opens them, so that a path that cannot be written is an error before anything runs.
func (r *run) openResults(ctx context.Context) error {
	if err := r.openJournal(ctx); err != nil {
		return err
	}
	return r.openAccounts(ctx)
}

// openJournal opens the report and the event log, so that a path that cannot be
// written is an error before anything runs.
func (r *run) openJournal(ctx context.Context) (err error) {
	to := &r.results.journal
	var eventsErr error
	// A descriptor that is not open must be found out before the report can take its number.
	if fd, named := descriptorNamed(r.config.EventsPath); named {
		eventsErr = checkWritable(fd)
	}
	if r.config.ReportPath != "" {
		if err := r.planReport(ctx, r.config.ReportPath, to); err != nil {
			return unwritable("report", r.config.ReportPath, err)
		}
	}
	if r.config.EventsPath != "" && eventsErr == nil {
		to.Events, eventsErr = r.openInPlace(ctx, r.config.EventsPath)
	}
	if to.Report != nil || to.Events != nil || r.config.SummaryPath != "" || r.config.TimelinePath != "" {
		if to.Progress, err = journal.NewProgress(); err != nil {
			to.Report.Close()
			to.Events.Close()
			return fmt.Errorf("make a temporary file for the result: %w", err)
		}
	}
	j, err := journal.Open(*to)
	if err == nil {
		err = j.Probe()
	}
	if err != nil {
		j.Close()
		return unwritable("report", r.config.ReportPath, err)
	}
	if r.journal = j; eventsErr != nil {
		return unwritable("event log", r.config.EventsPath, eventsErr)
	}
	return nil
}

func (r *run) planReport(ctx context.Context, name string, to *wire.Journal) (err error) {
	info, err := os.Stat(name)
	if _, isDescriptor := descriptorNamed(name); isDescriptor || (err == nil && !info.Mode().IsRegular()) {
		to.Report, err = r.openInPlace(ctx, name)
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

// openAccounts opens the timeline and the summary. The host writes them itself,
// with no samples, if there is no supervisor to do it.
func (r *run) openAccounts(ctx context.Context) (err error) {
	d := &r.results.diagnosis
	d.ShowArgs = r.config.ShowArgs
	if r.config.TimelinePath == "" && r.config.SummaryPath == "" {
		return nil
	}
	if d.Title = cmp.Or(r.config.Name, "the workload"); r.config.Path != "" && r.config.Name == "" {
		d.Title = ProgramName(r.config.Path)
	}
	h := func() *history.History { return history.New(*d) }
	if name := r.config.SummaryPath; name != "" {
		if d.Summary.Report, err = r.openToAppend(ctx, name); err == nil {
			err = r.journal.Attach("summary", d.Summary, h().Summary)
		}
		if err != nil {
			return unwritable("summary", name, err)
		}
	}
	if name := r.config.TimelinePath; name != "" {
		render := h().Trace
		switch strings.ToLower(filepath.Ext(name)) {
		case ".html":
			d.TimelineIsPage, render = true, h().Page
		case ".json":
		default:
			return unwritable("timeline", name, errors.New("its name must end in .html or .json"))
		}
		if slices.ContainsFunc([]string{r.config.ReportPath, r.config.EventsPath, r.config.SummaryPath}, func(other string) bool { return filepath.Clean(other) == filepath.Clean(name) }) {
			return unwritable("timeline", name, errors.New("the report, the events or the summary go there too"))
		}
		if err = r.planReport(ctx, name, &d.Timeline); err == nil {
			err = r.journal.Attach("timeline", d.Timeline, render)
		}
		if err != nil {
			return unwritable("timeline", name, err)
		}
	}
	return nil
}

func (r *run) openToAppend(ctx context.Context, name string) (*os.File, error) {
	info, err := os.Stat(name)
	if _, isDescriptor := descriptorNamed(name); isDescriptor || (err == nil && !info.Mode().IsRegular()) {
		return r.openInPlace(ctx, name)
	}
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
}
