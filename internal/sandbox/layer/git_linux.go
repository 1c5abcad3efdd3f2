package layer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const packedRefs = "packed-refs"

// A repository is a Git directory of the workspace. See gitrepository-layout(5).
type repository struct {
	dir    string
	packed map[string]string // nil until it is needed
}

func isGitDir(t *tree, dir string) bool {
	has := func(name string) fs.FileInfo { return t.peek(join(dir, name)) }
	return has("HEAD") != nil && (isDir(has("objects")) && isDir(has("refs")) || isFile(has("commondir")))
}

// relative returns the part of a path after the Git directory, or "" if r is nil.
func (r *repository) relative(name string) string {
	if r == nil {
		return ""
	}
	return strings.TrimPrefix(name[len(r.dir):], "/")
}

// isStored reports whether a path in a Git directory is among the files that are named for their content.
func isStored(inGit string) bool {
	return beneath(inGit, "objects") && !strings.HasSuffix(inGit, "alternates") ||
		beneath(inGit, "lfs/objects") || strings.HasPrefix(inGit, "sharedindex.")
}

// isObject is isStored for a path from the workspace, where the Git directory is not known.
func isObject(name string) bool {
	_, inGit, _ := strings.Cut("/"+name, "/.git/")
	return !isRef(name) && (strings.Contains("/"+inGit, "/objects/") || strings.Contains("/"+inGit, "/sharedindex."))
}

// isCache reports whether a stored path only lists other objects, or is half of one. Git makes these again.
func isCache(inGit string) bool {
	_, last := split(inGit)
	return inGit == "objects/info/packs" || strings.HasPrefix(last, "commit-graph") ||
		strings.HasPrefix(last, "multi-pack-index") || strings.HasPrefix(last, "tmp_")
}

// holdsHistory reports whether a directory has objects of the workspace's own repository, or of its submodules.
func holdsHistory(t *tree, name, inGit string) bool {
	return name == ".git" && isGitDir(t, name) || beneath(inGit, "modules") || inGit == "lfs"
}

// inRepository reports whether a path is, or is beneath, one named .git.
func inRepository(name string) bool { return strings.Contains("/"+name+"/", "/.git/") }

// isRef reports whether a path is that of a ref, or of HEAD.
func isRef(name string) bool {
	if !strings.Contains(name, ".git/") {
		return false
	}
	_, inGit, ok := strings.Cut("/"+name, "/.git/")
	above, _, isBeneath := strings.Cut("/"+inGit, "/refs/")
	if !isBeneath {
		above, isBeneath = strings.CutSuffix(above, "/HEAD")
	}
	return ok && isBeneath && !strings.HasSuffix(above, "/logs")
}

// A packedCache has the packed refs of some Git directories.
type packedCache map[string]map[string]string

// value returns the stamp that a ref has in packed-refs, or "".
func (p packedCache) value(t *tree, name string) string {
	dir, ref, _ := strings.Cut(name, "/refs/")
	if p[dir] == nil {
		p[dir] = readPackedRefs(t, dir)
	}
	return p[dir]["refs/"+ref]
}

// readPackedRefs returns a stamp for each ref in a Git directory's packed-refs.
func readPackedRefs(t *tree, dir string) map[string]string {
	name := join(dir, packedRefs)
	text, _ := read(t, name, t.peek(name)) // then Git cannot either
	return parsePackedRefs(text)
}

func parsePackedRefs(text []byte) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(string(text)) {
		value, ref, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if strings.HasPrefix(ref, "refs/") && path.Clean(ref) == ref && !strings.Contains(line, "\x00") {
			refs[ref] = "p" + value
		}
	}
	return refs
}

// packedOutside reports whether a ref that has no file in the workspace was changed there all the same.
func (c *comparison) packedOutside(r *repository, ref string) bool {
	if r.packed == nil {
		r.packed = readPackedRefs(c.lower, r.dir)
	}
	was, list := c.base.stamp(join(r.dir, ref)), join(r.dir, packedRefs)
	if was == "" && c.base.has(c.lower, list, c.lower.peek(list)) { // version 1 recorded only the file
		return false
	}
	return was != r.packed[ref]
}

// markOverruled finds each packed-refs in which the layer changes a ref that has been given a file outside.
func (c *comparison) markOverruled() {
	changed := map[string]bool{}
	for _, change := range c.changes {
		if beneath(change.inGit, "refs") {
			changed[change.Path] = true
		}
	}
	for i, change := range c.changes {
		if change.inGit != packedRefs || change.Skipped {
			continue
		}
		dir, _ := split(change.Path)
		before, after := readPackedRefs(c.lower, dir), readPackedRefs(c.upper, dir)
		if change.Merged {
			after = parsePackedRefs(change.merged)
		}
		for ref, value := range after {
			if name := join(dir, ref); value != before[ref] && !changed[name] && value != c.base.stamp(name) && !beneath(ref, "refs/remotes") {
				if loose, _ := read(c.lower, name, c.lower.peek(name)); len(loose) > 0 && "p"+string(loose) != value+"\n" {
					c.changes[i].Conflict, c.changes[i].Merged = true, false
					c.changes[i].Sides += ref + " was changed on both sides\n"
				}
			}
		}
	}
}

// A rank is a place in the order of steps. In this order a ref has its old value
// or its new one at every moment, and nothing names a file that is not there.
type rank int

const (
	rankOpen      rank = iota // read-only directories are made writable
	rankObject                // objects and packs
	rankPackIndex             // by which Git finds a pack
	rankOrdinary
	rankLooseRef
	rankRefList // packed-refs, which loose refs overrule; and the list of reftables
	rankHead    // HEAD and the index
	rankRemoval // in a Git directory; so a loose ref goes once packed-refs is right
	rankClose   // directories get their modes
)

func rankOf(c Change) rank {
	switch name := c.inGit; {
	case name == "":
		return rankOrdinary
	case isStored(name) && strings.HasSuffix(name, ".idx"):
		return rankPackIndex
	case isStored(name):
		return rankObject
	case c.After == nil:
		return rankRemoval
	case beneath(name, "refs"):
		return rankLooseRef
	case name == packedRefs, name == "reftable/tables.list":
		return rankRefList
	case name == "HEAD", name == "index":
		return rankHead
	}
	return rankOrdinary
}

// locksFor returns the files that Git would lock to make a change.
func locksFor(c Change) (files []string) {
	name, dir := c.inGit, strings.TrimSuffix(c.Path, c.inGit)
	if name == "" || isStored(name) {
		return nil
	}
	if !strings.Contains(name, "/") || beneath(name, "refs") || name == "reftable/tables.list" || name == "info/sparse-checkout" {
		files = append(files, c.Path)
	}
	if beneath(name, "refs") || beneath(name, "logs") {
		files = append(files, dir+"HEAD", dir+packedRefs)
	}
	return files
}

// lockPatience is how long Git may keep a lock. A shell's prompt takes the index's all the time.
const lockPatience = 2 * time.Second

// lockText is in each of the transaction's locks, so that it knows them from Git's after a kill.
func (x *transaction) lockText() string {
	return fmt.Sprintf("Held for %s. Run: contain apply %s, or contain discard %[2]s\n", x.Scratch, x.name)
}

func (x *transaction) holds(lock string) bool {
	info := x.lower.peek(lock)
	if !isFile(info) || info.Size() != int64(len(x.lockText())) {
		return false
	}
	content, _ := read(x.lower, lock, info)
	return string(content) == x.lockText()
}

// lockGit takes those of Git's locks that the transaction does not yet have.
func (x *transaction) lockGit() error {
	deadline := time.Now().Add(lockPatience)
	for _, file := range x.Locks {
		lock := string(file) + ".lock"
		if x.holds(lock) {
			continue
		}
		checkpoint("lock")
		take := func() error { return x.lower.forced("lock", lock, x.placeLock) }
		err := take()
		for errors.Is(err, unix.EEXIST) && time.Now().Before(deadline) {
			time.Sleep(10 * time.Millisecond)
			err = take()
		}
		if errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("the repository is locked by %q; wait for Git to finish, or remove that file if Git is not running", lock)
		} else if err != nil && !missing(err) { // the step that needs the directory says so
			return err
		}
	}
	return nil
}

// placeLock makes a lock that has its text from the start. As a link, it needs no room on the disk.
func (x *transaction) placeLock(lock entry) error {
	err := unix.Linkat(x.scratch.root, lockFile, lock.dir, lock.name, 0)
	if !cannotLink(err) {
		return err
	}
	const draft = lockFile + ".new"
	if err := x.writeScratch(draft, x.lockText()); err != nil {
		return err
	}
	return move(entry{x.scratch.root, draft}, lock)
}

func (x *transaction) unlockGit() error {
	for _, file := range slices.Backward(x.Locks) {
		if lock := string(file) + ".lock"; x.holds(lock) {
			checkpoint("unlock")
			if err := x.lower.forced("remove", lock, entry.unlink); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkGit looks at the repositories again if refs are to change, now that Git is locked out.
// A ref can have changed in another file than the one that a step replaces, and
// in a layer that is live, Git may have been at work while its files were listed.
func (x *transaction) checkGit(changes []Change) error {
	tips, err := x.tips(changes)
	planned := map[string]string{}
	for _, c := range changes {
		if inRepository(c.Path) || c.inGit != "" {
			planned[c.Path] = c.applied
		}
	}
	if err != nil || len(tips) == 0 && (!x.live || len(planned) == 0) {
		return err
	}
	now, _, err := x.compare(x.selected)
	if err != nil {
		return err
	}
	for _, c := range now {
		if c.Conflict {
			return &conflict{path: c.Path}
		} else if applied, ok := planned[c.Path]; x.live && inRepository(c.Path) && (!ok || applied != c.applied) {
			return errors.New("the sandbox is changing the repository; try again")
		}
	}
	for dir, names := range tips {
		if len(names) == 0 || !x.lostObjects(dir) {
			continue
		}
		_, err := x.walkHistory(dir, names, "rev-list", "--objects", "--missing=allow-promisor", "--quiet")
		if err != nil && !errors.Is(err, exec.ErrNotFound) { // then it has pruned nothing either
			return fmt.Errorf("the overlay's refs in %q need objects that were pruned outside (%w); fetch those, or delete the refs in another run", dir, err)
		}
	}
	return nil
}

// tips returns what the changed refs point to, with the name of one of them, by the Git directory that has the objects.
func (l *Layer) tips(changes []Change) (map[string]map[string]string, error) {
	tips := map[string]map[string]string{}
	for _, c := range changes {
		if c.Skipped || !beneath(c.inGit, "refs") && c.inGit != packedRefs && c.inGit != "HEAD" {
			continue
		}
		dir := c.gitDir()
		if isFile(l.lower.peek(join(dir, "commondir"))) {
			dir = path.Dir(path.Dir(dir))
		}
		_, content, err := l.Contents(c)
		if err != nil {
			return nil, err
		}
		if tips[dir] == nil {
			tips[dir] = map[string]string{}
		}
		for line := range strings.Lines(string(content)) {
			_, ref, _ := strings.Cut(strings.TrimSpace(line), " ")
			for _, name := range objectNames(line) {
				if !beneath(tips[dir][name], "refs/heads") {
					tips[dir][name] = cmp.Or(ref, c.inGit)
				}
			}
		}
	}
	return tips, nil
}

// objectNames returns the hash with which each line of a ref, or of packed-refs, begins.
func objectNames(refs string) (names []string) {
	for line := range strings.Lines(refs) {
		if name, _, _ := strings.Cut(strings.TrimSpace(line), " "); len(name) >= 40 && strings.Trim(name, "0123456789abcdef") == "" {
			names = append(names, name)
		}
	}
	return names
}

// lostObjects reports whether a file of objects that the last run could see is gone, as after git gc.
func (x *transaction) lostObjects(dir string) (lost bool) {
	if _, err := os.Stat(x.dir + "/" + refreshedFile); err == nil { // then it saw more than the base has
		return true
	}
	x.base.each(join(dir, "objects")+"/", func(name string, f fact) { lost = lost || f.Stamp != "" && x.lower.peek(name) == nil })
	return lost
}

// walkHistory runs a Git command on what the tips have and the workspace's refs lack, with the objects of both sides.
func (l *Layer) walkHistory(dir string, tips map[string]string, args ...string) ([]byte, error) {
	if len(tips) == 0 {
		return nil, nil
	}
	upper, env := l.upperPath(dir), []string{"GIT_DIR=" + l.lowerPath(dir)}
	if isDir(l.upper.peek(join(dir, "objects"))) {
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(upper) // it could hold a colon
		env = append(env, `GIT_ALTERNATE_OBJECT_DIRECTORIES="`+quoted+`/objects"`)
	}
	if isFile(l.upper.peek(join(dir, "shallow"))) {
		env = append(env, "GIT_SHALLOW_FILE="+upper+"/shallow")
	}
	return runGit("/", env, strings.Join(slices.Sorted(maps.Keys(tips)), "\n")+"\n", append(args, "--stdin", "--not", "--all")...)
}
