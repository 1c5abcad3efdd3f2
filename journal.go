package contain

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"github.com/contain/contain/internal/journal"
)

// openJournal opens the report and the event log, so that a path that cannot be
// written is an error before anything runs.
func (r *run) openJournal() (err error) {
	to := &r.start.Journal
	if name := r.cmd.ReportPath; name != "" {
		if err := r.planReport(name, to); err != nil {
			return unwritable("report", name, err)
		}
	}
	var eventsErr error
	if name := r.cmd.EventsPath; name != "" {
		if to.Events, err = r.openInPlace(name); err != nil {
			eventsErr = unwritable("event log", name, err)
		}
	}
	j, err := journal.Open(*to)
	r.cleanups = append(r.cleanups, j.Close)
	if err == nil {
		err = j.Probe()
	}
	if err != nil {
		return unwritable("report", r.cmd.ReportPath, err)
	}
	r.journal = j
	return eventsErr
}

func (r *run) planReport(name string, to *journal.Destinations) (err error) {
	info, err := os.Stat(name)
	if _, isDescriptor := descriptorNamed(name); isDescriptor || (err == nil && !info.Mode().IsRegular()) {
		to.Report, err = r.openInPlace(name)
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
