package registry

import (
	"errors"
	"io/fs"
	"testing"
)

// One who saw an entry before it had its lock may act on that at any later time.
func TestStartingEntryIsNotTakenForGarbage(t *testing.T) {
	r := newRegistry(t)
	entry := r.Entry("web", NewID())
	claim := must(entry.Claim(running()))
	if record, err := entry.FinalRecord(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("while it is live, FinalRecord = %+v, %v", record, err)
	}
	if err := errors.Join(entry.RemoveIfHalfMade(), claim.Finish(ended()), entry.RemoveIfHalfMade()); err != nil {
		t.Fatal(err)
	}
	if record, err := entry.FinalRecord(); err != nil || record.Report == nil {
		t.Errorf("afterwards, FinalRecord = %+v, %v", record, err)
	}
}

func TestHalfMadeEntryIsRemoved(t *testing.T) {
	r := newRegistry(t)
	entry := r.Entry("web", NewID())
	if err := errors.Join(r.root.Mkdir(entry.dirName(), 0o700), entry.RemoveIfHalfMade()); err != nil {
		t.Fatal(err)
	}
	if _, err := r.root.Lstat(entry.dirName()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("its directory: %v", err)
	}
}
