package layer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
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

// readPackedRefs returns a stamp for each ref in a Git directory's packed-refs.
func readPackedRefs(t *tree, dir string) map[string]string {
	name, refs := join(dir, packedRefs), map[string]string{}
	text, _ := read(t, name, t.peek(name)) // then Git cannot either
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
	was, list := c.base[join(r.dir, ref)], join(r.dir, packedRefs)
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
		if change.inGit != packedRefs {
			continue
		}
		dir, _ := split(change.Path)
		before := readPackedRefs(c.lower, dir)
		for ref, value := range readPackedRefs(c.upper, dir) {
			if name := join(dir, ref); value != before[ref] && !changed[name] {
				loose, _ := read(c.lower, name, c.lower.peek(name))
				c.changes[i].Conflict = c.changes[i].Conflict || len(loose) > 0 && "p"+string(loose) != value+"\n"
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
	if !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EMLINK) && !errors.Is(err, unix.EOPNOTSUPP) {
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
// A ref can have changed in another file than the one that a step replaces.
func (x *transaction) checkGit(changes []Change) error {
	tips := map[string][]string{} // what the new refs point to, by Git directory
	for _, c := range changes {
		if !beneath(c.inGit, "refs") && c.inGit != packedRefs && c.inGit != "HEAD" {
			continue
		}
		dir := strings.TrimSuffix(strings.TrimSuffix(c.Path, c.inGit), "/")
		content, err := read(x.upper, c.Path, c.After)
		if err != nil {
			return err
		}
		tips[dir] = append(tips[dir], objectNames(string(content))...)
	}
	if len(tips) == 0 {
		return nil
	}
	now, err := x.Changes()
	if i := slices.IndexFunc(now, func(c Change) bool { return c.Conflict }); i >= 0 {
		return &conflict{path: now[i].Path}
	} else if err != nil {
		return err
	}
	b, err := x.readBase()
	for dir, names := range tips {
		if err == nil && len(names) > 0 && x.lostObjects(b, dir) {
			err = x.checkConnected(dir, names)
		}
	}
	return err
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
func (x *transaction) lostObjects(b base, dir string) bool {
	objects := join(dir, "objects")
	for name := range b {
		if beneath(name, objects) && x.lower.peek(name) == nil {
			return true
		}
	}
	return false
}

// checkConnected asks Git whether the workspace and the layer between them have all that the tips need.
func (x *transaction) checkConnected(dir string, tips []string) error {
	upper := x.dir + "/upper/" + dir
	cmd := exec.Command("git", "--git-dir="+string(x.Workspace)+"/"+dir, "rev-list", "--objects", "--missing=allow-promisor", "--quiet", "--stdin", "--not", "--all")
	if cmd.Err != nil { // then it has pruned nothing either
		return nil
	}
	cmd.Env, cmd.Stdin = []string{"GIT_NO_LAZY_FETCH=1"}, strings.NewReader(strings.Join(tips, "\n")+"\n")
	if isDir(x.upper.peek(join(dir, "objects"))) {
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(upper) // it could hold a colon
		cmd.Env = append(cmd.Env, `GIT_ALTERNATE_OBJECT_DIRECTORIES="`+quoted+`/objects"`)
	}
	if isFile(x.upper.peek(join(dir, "shallow"))) {
		cmd.Env = append(cmd.Env, "GIT_SHALLOW_FILE="+upper+"/shallow")
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("the overlay's refs in %q need objects that were pruned outside (%.200q); fetch those, or delete the refs in another run", dir, bytes.TrimSpace(output))
	}
	return nil
}
