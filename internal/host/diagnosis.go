package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/contain/contain/internal/host/program"
	"github.com/contain/contain/internal/state/history"
	"github.com/contain/contain/internal/wire"
)

// openAccounts opens the timeline and the summary. The host writes them itself,
// with no samples, if there is no supervisor to do it.
func (p *plan) openAccounts(ctx context.Context) (err error) {
	d := &p.Start.Diagnosis
	if p.TimelinePath == "" && p.SummaryPath == "" {
		return nil
	}
	if d.Title = cmp.Or(p.Start.Naming.Name, "the workload"); p.path != "" && p.Start.Naming.Name == "" {
		d.Title = program.Name(p.path)
	}
	h := func() *history.History { return history.New(*d) }
	if name := p.SummaryPath; name != "" {
		if d.Summary.Report, err = p.openToAppend(ctx, name); err == nil {
			err = p.journal.Attach("summary", d.Summary, h().Summary)
		}
		if err != nil {
			return unwritable("summary", name, err)
		}
	}
	if name := p.TimelinePath; name != "" {
		render := h().Trace
		switch strings.ToLower(filepath.Ext(name)) {
		case ".html":
			d.TimelineIsPage, render = true, h().Page
		case ".json":
		default:
			return unwritable("timeline", name, errors.New("its name must end in .html or .json"))
		}
		if slices.ContainsFunc([]string{p.ReportPath, p.EventsPath, p.SummaryPath}, func(other string) bool { return filepath.Clean(other) == filepath.Clean(name) }) {
			return unwritable("timeline", name, errors.New("the report, the events or the summary go there too"))
		}
		if err = p.planReport(ctx, name, &d.Timeline); err == nil {
			err = p.journal.Attach("timeline", d.Timeline, render)
		}
		if err != nil {
			return unwritable("timeline", name, err)
		}
	}
	return nil
}

func (p *plan) openToAppend(ctx context.Context, name string) (*os.File, error) {
	info, err := os.Stat(name)
	if _, isDescriptor := descriptorNamed(name); isDescriptor || (err == nil && !info.Mode().IsRegular()) {
		return p.openInPlace(ctx, name)
	}
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
}

// planHook gives the hook the host's own environment and directory, and not the workload's.
func (p *plan) planHook() error {
	s := &p.Start
	switch {
	case p.BeforeStop == "" && s.Policy.BeforeStop != 0:
		return errors.New("a time limit for a command before the stop has no effect without that command")
	case p.BeforeStop == "":
		return nil
	case s.Policy.BeforeStop < 0:
		return errors.New("a timeout cannot be negative")
	case runtime.GOOS == "windows":
		return fmt.Errorf("a command before the stop needs a Unix system: %w", errors.ErrUnsupported)
	case s.Timeout == 0 && s.Idle.Timeout == 0 && s.Limits.CPUTime == 0 && (p.Ready == nil || p.Ready.Timeout == 0):
		return errors.New("a command before the stop runs only after a timeout, and none is set")
	}
	dir, err := os.Getwd()
	s.Policy.BeforeStop = cmp.Or(s.Policy.BeforeStop, wire.DefaultBeforeStop)
	s.Diagnosis.BeforeStop = &wire.Hook{Script: p.BeforeStop, Env: os.Environ(), Dir: dir}
	return err
}
