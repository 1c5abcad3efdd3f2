package registry

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// An Entry is one run of a workload. A later run under the same name is another.
type Entry struct {
	Name string
	ID   string

	registry *Registry
}

func (e Entry) dirName() string { return e.ID + "." + e.Name }

// OpenDir opens the entry's directory, which holds its log.
func (e Entry) OpenDir() (*os.Root, error) { return e.registry.root.OpenRoot(e.dirName()) }

// Live reports whether a supervisor still answers for the workload. If that
// cannot be told it says so, so that doubt never takes a name or removes a log.
func (e Entry) Live() bool {
	file, err := e.registry.root.Open(e.dirName() + separator + lockFile)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer unlock(file)
	got, _ := tryLock(file, false)
	return !got
}

// Record reads the entry's record. The error matches [fs.ErrNotExist] if the
// entry is being made or removed.
func (e Entry) Record() (Record, error) {
	file, err := e.registry.root.Open(e.dirName() + separator + recordFile)
	if err != nil {
		return Record{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxMessage))
	if err != nil {
		return Record{}, err
	}
	record, err := parseRecord(data)
	if err != nil {
		return Record{}, fmt.Errorf("record %s: %w", file.Name(), err)
	}
	return record, nil
}

// FinalRecord reads the record of an entry that is no longer live. For any other,
// and for one that is not live yet, the error matches [fs.ErrNotExist].
func (e Entry) FinalRecord() (Record, error) {
	if !e.recorded() || e.Live() { // in this order: the lock comes before the record
		return Record{}, fs.ErrNotExist
	}
	return e.Record()
}

func (e Entry) recorded() bool {
	_, err := e.registry.root.Lstat(e.dirName() + separator + recordFile)
	return !errors.Is(err, fs.ErrNotExist)
}

// Settle replaces the record of a workload whose supervisor died before it
// could write the last one.
func (e Entry) Settle(record Record) error {
	return e.registry.exclusively(func() error {
		dir, err := e.OpenDir()
		if err != nil {
			return err
		}
		defer dir.Close()
		return writeRecord(dir, lastDraft, record)
	})
}

// Remove deletes the entry with its log, unless it is live or about to be.
func (e Entry) Remove() (removed bool, err error) {
	err = e.registry.exclusively(func() error {
		if e.Live() {
			return nil
		}
		removed = true
		return e.remove()
	})
	return removed && err == nil, err
}

// RemoveIfHalfMade deletes an entry whose maker died before it had written a record.
func (e Entry) RemoveIfHalfMade() error {
	return e.registry.exclusively(func() error {
		if e.recorded() || e.Live() {
			return nil
		}
		return e.remove()
	})
}

func (e Entry) remove() error {
	_ = e.registry.root.Remove(e.descriptionName()) // most have none
	return e.registry.root.RemoveAll(e.dirName())
}

func (e Entry) descriptionName() string { return descriptionsDir + separator + e.dirName() }

// describe stores the entry's description. In a sandbox that shares its caller's
// state directory it cannot, and the workload then has none.
func (e Entry) describe(description string) error {
	if description == "" {
		return nil
	}
	err := e.registry.root.MkdirAll(descriptionsDir, 0o700)
	if err == nil {
		err = e.registry.root.WriteFile(e.descriptionName(), []byte(description), 0o600)
	}
	if errors.Is(err, syscall.EROFS) {
		return nil
	}
	return err
}

// Description returns what was stored for a restart. The error matches [fs.ErrNotExist] if nothing was.
func (e Entry) Description() ([]byte, error) { return e.registry.root.ReadFile(e.descriptionName()) }

// Descriptions returns the directory, in the state directory dir, that no sandbox may write: a restart runs what it says.
func Descriptions(dir string) string {
	return dir + separator + workloadsDir + separator + descriptionsDir
}

// PredatesBoot reports whether the entry was made before the machine last started.
// It serves for one whose record is damaged, as a power cut can leave it.
func (e Entry) PredatesBoot() bool {
	info, err := e.registry.root.Lstat(e.dirName() + separator + lockFile)
	return err == nil && info.ModTime().Before(bootTime())
}
