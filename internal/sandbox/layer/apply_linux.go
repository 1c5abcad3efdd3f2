package layer

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/layer/flush"
	"github.com/contain/contain/internal/sys/printable"
)

// A phase says how far a transaction has come. It is the name of the journal's
// file, so that going on to the next needs no room on the disk.
type phase string

const (
	staging   phase = "journal.staging"   // the scratch directory has only copies, and nothing else is changed
	placing   phase = "journal.placing"   // the steps are taken; what they replace is kept
	undoing   phase = "journal.undoing"   // they are taken back
	finishing phase = "journal.finishing" // all are taken and checked; what they replaced is removed, and then the layer
)

// A journal is the plan of a transaction. It is on the disk before any of it is carried out.
type journal struct {
	Scratch text   `json:"scratch"` // a directory in the workspace
	Locks   []text `json:"locks"`   // the files that are locked as Git would, sorted
	Steps   []step `json:"steps"`

	Keep    bool          `json:"keep,omitempty"`    // the layer stays, since it is live or not all of it is applied
	Applied map[text]fact `json:"applied,omitempty"` // what its base is then to say

	phase phase // "" if there is no transaction
}

// A transaction applies a layer, or the selected part of one, wholly or not at all.
type transaction struct {
	*Layer
	selected   selection
	scratch    *tree    // nil if there is none
	settings   []Change // those of Git's that have been carried
	discarding bool     // the layer is to be removed after a rollback
}

// checkpoint is called between any two changes to the disk. Tests kill the process there, or edit files.
var checkpoint = func(string) {}

// Apply makes the changes in the workspace, and then removes the layer. Given paths, or if the layer
// is live, it keeps the layer, less what it has applied. If it fails, the workspace is as it was.
// After a kill, Apply goes on from there, and [Discard] goes back.
func (l *Layer) Apply(paths ...string) ([]Change, error) {
	selected, err := l.selectPaths(paths)
	if err = cmp.Or(err, l.Check()); err != nil {
		return nil, err
	}
	if l.live && l.Version < version {
		return nil, inUse(l.name)
	}
	if err := l.Refresh(); err != nil {
		return nil, err
	}
	_ = l.Remember() // without which less is merged: no loss
	unrelated := l.Keep && (l.phase == placing || l.phase == finishing)
	changes, err := l.apply(selected, false)
	if unrelated && err == nil { // that has finished an apply which may have had other paths
		changes, err = l.apply(selected, true)
	}
	if failure := l.Refresh(); err == nil && failure != nil && !errors.Is(failure, ErrEnding) {
		err = fmt.Errorf("the changes were applied, but %w", failure)
	}
	return changes, err
}

func (l *Layer) apply(selected selection, repeated bool) ([]Change, error) {
	x, err := l.resume()
	if err != nil {
		return nil, err
	}
	x.selected = selected
	defer func() { x.scratch.close() }()
	if x.phase == staging || x.phase == undoing || x.phase == placing && x.scratch == nil {
		if err := x.rollBack(); err != nil {
			return nil, err
		}
	}
	changes, idle, err := l.compare(selected) // after a kill they are only to be returned
	switch x.phase {
	case "":
		if err == nil && !repeated {
			var settings []Change
			if settings, err = l.changedSettings(selected); err == nil {
				err = selected.check(slices.Concat(changes, idle, settings))
			}
		}
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(changes, func(c Change) bool { return c.Conflict || c.Protected }) {
			return changes, ErrRefused
		}
		err = x.begin(changes, idle)
	case placing:
		if err := x.lockGit(); err != nil {
			return nil, err
		}
		err = x.writeSteps()
	}
	if err == nil && x.phase == placing {
		err = x.place()
	}
	if err != nil && x.phase != finishing {
		return x.fail(changes, err)
	}
	err = cmp.Or(err, x.finish())
	return append(changes, x.settings...), err
}

// resume returns the layer's transaction, which may not have begun.
func (l *Layer) resume() (*transaction, error) {
	x := &transaction{Layer: l}
	if x.phase != "" {
		if err := x.openScratch(); err != nil && !missing(err) {
			return nil, err
		}
	}
	return x, nil
}

func (l *Layer) loadJournal() error {
	l.journal = journal{}
	for _, p := range []phase{finishing, undoing, placing, staging} {
		content, err := os.ReadFile(l.dir + "/" + string(p))
		if !errors.Is(err, fs.ErrNotExist) {
			l.phase = p
			return cmp.Or(err, json.Unmarshal(content, &l.journal))
		}
	}
	return nil
}

func (x *transaction) saveJournal() error {
	content, err := json.Marshal(x.journal)
	return cmp.Or(err, x.write(string(x.phase), content, true))
}

func (x *transaction) enter(next phase) error {
	checkpoint(string(next))
	if err := os.Rename(x.dir+"/"+string(x.phase), x.dir+"/"+string(next)); err != nil {
		return err
	}
	x.phase = next
	return flush.File(x.dir)
}

// begin stages the changes, and takes Git's locks.
func (x *transaction) begin(changes, idle []Change) error {
	steps, locks := x.plan(changes)
	if x.Version != version { // or an earlier release would not see the journal
		if err := x.save(); err != nil {
			return err
		}
	}
	if err := x.noteClones(changes); err != nil {
		return err
	}
	x.journal = journal{Scratch: text(".contain-apply-" + rand.Text()), Locks: locks, phase: staging}
	if x.Keep = x.live || x.selected != nil; x.Keep {
		if err := x.planApplied(slices.Concat(changes, idle)); err != nil {
			return err
		}
	}
	if isGitDir(x.lower, ".git") { // out of the way of git clean
		x.Scratch = ".git/" + x.Scratch
	}
	if err := x.saveJournal(); err != nil {
		return err
	}
	x.Steps = steps
	for _, do := range []func() error{x.makeScratch, x.stage, x.writeSteps, x.lockGit} {
		checkpoint("begin")
		if err := do(); err != nil {
			return err
		}
	}
	if err := x.checkAll(changes); err != nil {
		return err
	}
	return x.enter(placing)
}

// planApplied notes that the workspace will have been given these files of the layer. Their next changes begin from them.
func (x *transaction) planApplied(changes []Change) error {
	x.Applied = map[text]fact{}
	for _, c := range changes {
		if c.Skipped || c.After != nil && c.applied == gone { // the last is not the layer's
			continue
		}
		f := fact{Stamp: c.applied, Applied: c.applied}
		switch {
		case c.After == nil && isRef(c.Path):
			f.Stamp = packedCache{}.value(x.upper, c.Path)
		case c.After == nil:
			f.Stamp = ""
		case c.After.IsDir():
			f.Stamp = stampOf(x.upper, c.Path, c.After)
			// While such a directory is in use, the kernel never looks for one beneath it, and marks no deletion in it.
			if x.live && !isDir(c.Before) && c.inGit == "" {
				if err := x.setOpaque(c.Path, true); err != nil {
					return err
				}
			}
		case x.live && (c.Merged || !strings.Contains(c.Path, "node_modules/") && (!inRepository(c.Path) || isMergedWhole(c.Path))):
			x.keepOriginal(x.upper, c.Path, c.After)
		}
		x.Applied[text(c.Path)] = f
		for dir, _ := split(c.Path); dir != "" && x.Applied[text(dir)] == (fact{}); dir, _ = split(dir) {
			info := x.upper.peek(dir)
			if !isDir(info) {
				break
			}
			above := x.base.get(dir)
			above.Applied = x.layerStamp(dir, info)
			x.Applied[text(dir)] = above
		}
	}
	return nil
}

// writeSteps puts the staged files on the disk, and then the steps that name them.
func (x *transaction) writeSteps() error {
	if err := x.date(); err != nil {
		return err
	}
	if err := x.scratch.flush(); err != nil {
		return err
	}
	return x.saveJournal()
}

// checkAll finds what was changed outside during the staging, before anything is touched.
func (x *transaction) checkAll(changes []Change) error {
	x.lower.rewind()
	for i, s := range x.Steps {
		if err := x.check(i, stepState{waiting: s.New != nil}); err != nil {
			return err
		}
	}
	return x.checkGit(changes)
}

// place takes the steps, and makes sure that what they replaced is what was expected.
func (x *transaction) place() error {
	x.lower.rewind()
	for i, s := range x.Steps {
		if i > 0 && x.Steps[i-1].addsObject() && !s.addsObject() { // a power cut must not keep a ref and lose its objects
			if err := x.scratch.flush(); err != nil {
				return err
			}
		}
		checkpoint("step")
		if err := x.take(i); err != nil {
			return err
		}
	}
	if err := x.scratch.flush(); err != nil {
		return err
	}
	checkpoint("placed")
	for i, s := range x.Steps {
		if s.Old == nil {
			continue
		}
		if old := x.state(i).old; old != "" {
			if err := s.verify(x.scratch, old, s.Old, true); err != nil {
				return err
			}
		}
	}
	return x.enter(finishing)
}

// fail rolls back, and says why.
func (x *transaction) fail(changes []Change, cause error) ([]Change, error) {
	var c *conflict
	if errors.As(cause, &c) {
		cause = fmt.Errorf("%q was changed outside meanwhile", c.path)
		if c.open {
			cause = fmt.Errorf("a process outside has %q open for writing", c.path)
		}
	}
	if err := x.rollBack(); err != nil {
		return nil, fmt.Errorf("%w; and in rolling back: %w", cause, err)
	} else if c == nil {
		return nil, fmt.Errorf("%w; nothing was applied, and the overlay is whole", cause)
	}
	if all, _, err := x.compare(x.selected); err == nil {
		changes = all
	}
	i := slices.IndexFunc(changes, func(change Change) bool { return change.Path == c.path })
	if i >= 0 {
		changes[i].Conflict, changes[i].Merged = true, false
	}
	if i >= 0 && !c.open {
		return changes, ErrRefused
	}
	return changes, fmt.Errorf("%w: %w", ErrRefused, cause)
}

// A keptError tells of files that were changed at a bad moment. The transaction is over, and none of them is lost.
type keptError struct {
	paths []string // quoted
	dir   string   // has their other versions, if any
}

func (e *keptError) Error() string {
	message := "changed outside while the overlay was being applied, and so left as found: " + printable.List(e.paths, len(e.paths))
	if e.dir != "" {
		message += fmt.Sprintf("; the other versions are in %q", e.dir)
	}
	return message
}

// rollBack ends a transaction with the workspace as it was.
func (x *transaction) rollBack() error {
	if x.phase == "" {
		return nil
	}
	x.lower.rewind()
	var kept keptError
	moved := map[string]string{}
	if x.phase != staging && x.scratch != nil {
		if err := x.lockGit(); err != nil {
			return err
		}
		moved = x.movedStamps()
		_ = x.restamp(moved) // in case of a kill; on a full disk it is done below
		if err := x.undoAll(&kept); err != nil {
			return err
		}
	}
	if err := x.cleanUp(&kept); err != nil {
		return err
	}
	if !x.discarding {
		if err := x.unshare(); err != nil {
			return err
		}
	}
	for name, stamp := range moved {
		if info := x.lower.peek(name); info != nil && movedStamp(markOf(info)) == stamp {
			moved[name] = stampOf(x.lower, name, info)
		}
	}
	_ = x.restamp(moved) // without which they count as changed outside: no loss
	checkpoint("rolled back")
	if !x.discarding { // or it goes with the layer, which must not be run before then
		if err := os.Remove(x.dir + "/" + string(x.phase)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if x.journal = (journal{}); kept.paths != nil {
		return &kept
	}
	return nil
}

// movedStamps returns stamps for the files whose ctimes the steps have changed.
func (x *transaction) movedStamps() map[string]string {
	stamps := map[string]string{}
	for i, s := range x.Steps {
		moved := s.Old != nil && x.state(i).old != ""
		for _, m := range s.Old {
			if !m.isDir() && !m.Merged && m.Staged == "" && (m.Linked || moved && m.Path == "") {
				stamps[join(string(s.Path), string(m.Path))] = movedStamp(m)
			}
		}
	}
	return stamps
}

func (x *transaction) undoAll(kept *keptError) error {
	if x.phase == placing {
		if err := x.enter(undoing); err != nil {
			return err
		}
	}
	for i := range slices.Backward(x.Steps) {
		checkpoint("undo")
		var c *conflict
		if err := x.undo(i); errors.As(err, &c) {
			kept.paths = append(kept.paths, fmt.Sprintf("%q", x.Steps[i].Path))
		} else if err != nil {
			return err
		}
	}
	return x.scratch.flush()
}

// finish removes what was replaced, and what of the layer has been applied.
func (x *transaction) finish() error {
	var kept keptError
	if err := x.cleanUp(&kept); err != nil {
		return err
	}
	if err := x.carrySettings(); err != nil && !x.discarding {
		return fmt.Errorf("the files were applied, but %w; finish with: contain apply %s", err, x.name)
	}
	checkpoint("remove layer")
	if err := x.retire(); err != nil {
		return err
	} else if kept.paths != nil {
		return fmt.Errorf("the overlay was applied, but these were %w", &kept)
	}
	return nil
}

// retire removes the journal last, so that Apply can be repeated until then.
func (x *transaction) retire() error {
	if !x.Keep {
		if err := removeAll(x.dir, "upper"); err != nil {
			return err
		}
		return x.remove()
	}
	facts := make(map[string]fact, len(x.Applied))
	for name, f := range x.Applied {
		facts[string(name)] = f
	}
	if err := cmp.Or(x.readBase(), x.amendBase(facts, true)); err != nil {
		return err
	}
	checkpoint("recorded")
	x.lower.rewind()
	if !x.live {
		x.dropApplied("")
	}
	x.journal = journal{}
	return cmp.Or(os.Remove(x.dir+"/"+string(finishing)), flush.File(x.dir))
}

// cleanUp releases Git's locks and removes the scratch directory. What in there is
// neither a copy of the layer's nor was meant to be replaced is moved into the open.
func (x *transaction) cleanUp(kept *keptError) error {
	if err := x.unlockGit(); err != nil || x.scratch == nil {
		return err
	}
	for i, s := range x.Steps {
		if x.phase == staging || x.phase == finishing && s.Old == nil {
			continue
		}
		old := x.state(i).old
		if old == "" {
			continue
		}
		checkpoint("clean")
		if x.phase != finishing || !x.removeReplaced(old, s.Old) {
			if err := x.keep(i, old, kept); err != nil {
				return err
			}
		}
	}
	if x.phase == undoing { // an empty slot would now pass for a step that has been taken
		if err := x.enter(staging); err != nil {
			return err
		}
	}
	names, err := x.scratch.list("")
	for _, name := range names {
		err = cmp.Or(err, x.scratch.removeAll(name))
	}
	x.scratch.close()
	x.scratch = nil
	checkpoint("cleaned")
	return cmp.Or(err, x.lower.forced("remove", string(x.Scratch), entry.rmdir))
}

// removeReplaced removes the files that are as their marks say, and reports whether that was all.
func (x *transaction) removeReplaced(name string, marks []mark) bool {
	for _, m := range slices.Backward(marks) {
		at := join(name, string(m.Path))
		if m.isDir() {
			_ = x.scratch.forced("remove", at, entry.rmdir) // what stays is kept
		} else if info := x.scratch.peek(at); m.matches(x.scratch, at, info, true) {
			_ = x.scratch.forced("remove", at, x.scratch.unlink)
		}
	}
	return x.scratch.peek(name) == nil
}

// keep moves a step's file from the scratch directory to one that the user is told of.
func (x *transaction) keep(i int, name string, kept *keptError) error {
	_, id, _ := strings.Cut(string(x.Scratch), "-apply-")
	dir := "contain-kept-" + id
	err := x.lower.forced("mkdir", dir, func(e entry) error { return unix.Mkdirat(e.dir, e.name, 0o700) })
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	path := x.Steps[i].Path
	if quoted := fmt.Sprintf("%q", path); !slices.Contains(kept.paths, quoted) {
		kept.paths = append(kept.paths, quoted)
	}
	kept.dir = string(x.Workspace) + "/" + dir
	_, last := split(string(path))
	x.scratch.rewind()
	return x.lower.in("keep", join(dir, fmt.Sprintf("%d-%.50s", i, last)), func(e entry) error { return move(entry{x.scratch.root, name}, e) })
}

// abandon ends a transaction that a kill has left, so that the layer can be removed.
func (l *Layer) abandon() error {
	x, err := l.resume()
	if err != nil {
		return err
	}
	defer func() { x.scratch.close() }()
	if x.phase == finishing {
		x.Keep, x.discarding = false, true
		return cmp.Or(x.finish(), fmt.Errorf("the overlay %q had already been applied; those changes stay", l.name))
	}
	x.discarding = true
	err = x.rollBack()
	if x.phase != "" {
		return fmt.Errorf("the overlay %q is partly applied, and rolling back failed: %w", l.name, err)
	}
	return cmp.Or(l.remove(), err)
}
