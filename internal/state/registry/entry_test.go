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
	claim := must(entry.Claim(running(), "", false))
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

// From the launch on, the log may take any space that is free for a moment.
func TestRoomForEveryRecordIsTakenBeforeTheLaunch(t *testing.T) {
	claim := must(newRegistry(t).Entry("web", NewID()).Claim(running(), "", false))
	defer claim.Abandon()
	next, last := must(claim.dir.Stat(nextDraft)), must(claim.dir.Stat(lastDraft))
	if next.Size() == 0 || last.Size() == 0 {
		t.Errorf("the drafts have %d and %d bytes", next.Size(), last.Size())
	}
	if err := claim.Update(running()); err != nil {
		t.Fatal(err)
	}
	if now := must(claim.dir.Stat(lastDraft)); now.Size() != last.Size() {
		t.Errorf("an update left %d of the last record's %d bytes", now.Size(), last.Size())
	}
}
