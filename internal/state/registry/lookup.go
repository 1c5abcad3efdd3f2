package registry

import (
	"errors"
	"fmt"
	"io/fs"
)

// ErrNoWorkload is the error for a name that no workload has or had. It matches [fs.ErrNotExist].
var ErrNoWorkload error = noWorkload{}

type noWorkload struct{}

func (noWorkload) Error() string { return "no such workload" }

func (noWorkload) Unwrap() error { return fs.ErrNotExist }

// ErrNoLog is the error for the log of a workload that has none, or none yet.
var ErrNoLog = errors.New("it has no log, because it was not started detached")

// OpenDefault opens the state directory of [DefaultDir].
func OpenDefault() (*Registry, error) {
	dir, err := DefaultDir()
	if err != nil {
		return nil, fmt.Errorf("state directory: %w", err)
	}
	return Open(dir)
}

// With calls use with the workload that has or last had name in the default state directory.
//
// It goes on to the successor of an entry that use finds gone, or half made. A start
// removes the last of its name before it makes its own, and for that moment there is none.
func With(name string, use func(Entry) error) error {
	if err := CheckName(name); err != nil {
		return err
	}
	names, err := OpenDefault()
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrNoWorkload
	} else if err == nil {
		defer names.Close()
		err = names.withLatest(name, use)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (r *Registry) withLatest(name string, use func(Entry) error) error {
	entry, err := r.Find(name)
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrNoWorkload
	} else if err == nil {
		err = use(entry)
	}
	for tried := ""; errors.Is(err, ErrNoWorkload) || errors.Is(err, ErrNoLog); tried = entry.ID {
		var unsettled error
		if entry, unsettled = r.findSettled(name); unsettled != nil || entry.ID == tried {
			break
		}
		err = use(entry)
	}
	return err
}

// findSettled is [Registry.Find] at a moment when no entry is being made or replaced.
func (r *Registry) findSettled(name string) (entry Entry, err error) {
	err = r.exclusively(func() error {
		entry, err = r.Find(name)
		return err
	})
	return entry, err
}
