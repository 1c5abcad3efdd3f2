package layer

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/layer/original"
	"github.com/contain/contain/internal/sandbox/protect"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/wire"
)

// A mounted overlay caches what it has looked up, and its layer must not be changed from beneath.
// So a sandbox is brought up to date in two ways. Its init drops the cache. And where that does
// not help, because the layer or an open file is in the way, the current file is written through the mount.

// refreshedFile has the time at which the sandbox last saw the workspace as it was.
const refreshedFile = "refreshed"

// Refresh has the sandbox that is running in the layer in dir see the workspace's current files.
// It does nothing if none is, or if dir is "".
func Refresh(ctx context.Context, dir string) error {
	if dir == "" {
		return nil
	}
	done := make(chan error, 1)
	go func() { done <- visit(dir, (*Layer).Refresh) }() // it waits for an Apply
	select {
	case err := <-done:
		if errors.Is(err, ErrEnding) {
			return nil
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Remember is [Layer.Remember] for the layer in dir, unless that is "". It is for when a command has
// ended, before its files are edited outside too. If it fails, or has to wait long, fewer edits can be merged.
func Remember(dir string) {
	if dir == "" {
		return
	}
	done := make(chan error, 1)
	go func() { done <- visit(dir, (*Layer).Remember) }()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

func visit(dir string, f func(*Layer) error) error {
	_, name := split(dir)
	l, err := openAt(name, dir)
	if err != nil {
		return err
	}
	defer l.Close()
	return f(l)
}

// Live reports whether a sandbox is running in the layer.
func (l *Layer) Live() bool { return l.live }

// Remember keeps the originals of the files that have been changed, and records what they began from.
func (l *Layer) Remember() error {
	if l.phase != "" || l.Version < version { // the workspace is half changed, or another release is running there
		return nil
	}
	original.Save(l.dir, string(l.Workspace))
	if err := l.readBase(); err != nil {
		return err
	}
	return l.recordHidden()
}

// Refresh is as the function of that name.
func (l *Layer) Refresh() error {
	if !l.live || l.Version < version {
		return nil
	}
	draft := l.dir + "/" + refreshedFile + ".new"
	dated := os.WriteFile(draft, []byte{'\n'}, 0o600) // on a full disk the earlier time stands
	root, err := l.dropCache()
	if err != nil {
		return err
	}
	defer root.close()
	if l.phase != "" {
		return nil
	}
	if err := l.readBase(); err != nil {
		return err
	}
	view, err := l.openView(root)
	if err != nil {
		return err
	}
	defer view.close()
	f := &follower{Layer: l, view: view, facts: map[string]fact{}, unlinked: map[string]mark{}}
	recorded := l.Remember()
	for f.follow("", false); len(f.unlinked) > 0; f.follow("", false) {
		recorded = cmp.Or(recorded, l.amendBase(f.facts, false))
		f.restampLinks()
		if recorded = cmp.Or(recorded, l.amendBase(f.facts, false)); recorded != nil {
			break
		}
		clear(f.facts)
	}
	if f.uncovered {
		again, err := l.dropCache()
		if err != nil {
			return err
		}
		again.close()
	}
	for _, dir := range f.heldDirs(root) {
		f.renew(dir)
	}
	if cmp.Or(l.amendBase(f.facts, false), recorded, dated) == nil {
		return os.Rename(draft, l.dir+"/"+refreshedFile)
	}
	return nil // the disk is full, and a command must be able to make room
}

// dropCache asks the sandbox's init to do that, and returns the sandbox's root directory.
func (l *Layer) dropCache() (*tree, error) {
	fd, err := l.askInit()
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ECONNRESET) {
		err = ErrEnding
	} else if errors.Is(err, unix.EAGAIN) {
		err = errors.New("its sandbox does not answer, and may be paused")
	}
	if err != nil {
		return nil, fmt.Errorf("the overlay %q is in use, and cannot be refreshed: %w", l.name, err)
	}
	return &tree{root: fd, fd: fd}, nil
}

func (l *Layer) askInit() (root int, err error) {
	dir, err := unix.Open(l.dir, dirFlags, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(socket)
	patience := unix.NsecToTimeval(int64(30 * time.Second))
	if err := cmp.Or(unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &patience),
		unix.Connect(socket, &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(dir) + "/" + wire.LayerSocket})); err != nil {
		return -1, err
	}
	answer, control := make([]byte, 256), make([]byte, unix.CmsgSpace(4))
	n, size := 0, 0
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		n, size, _, _, err = unix.Recvmsg(socket, answer, control, unix.MSG_CMSG_CLOEXEC)
	}
	if err != nil {
		return -1, err
	} else if fds := descriptor.Received(control[:size]); len(fds) > 0 {
		return fds[0], nil
	} else if n == 0 {
		return -1, unix.ECONNRESET
	}
	return -1, errors.New(string(answer[:n]))
}

// openView returns the workspace as the sandbox sees it.
func (l *Layer) openView(root *tree) (view *tree, err error) {
	err = root.in("open", string(l.Workspace[1:]), func(e entry) (err error) {
		view, err = openTree(e.dir, e.name)
		return err
	})
	if err == nil && l.GitDir != "" {
		if err = root.in("open", string(l.GitDir[1:]), func(e entry) error { return view.graft(e.dir, e.name) }); err != nil {
			view.close()
		}
	}
	return view, err
}

// recordHidden brings the base up to date for the paths that the layer has come to hide since the last
// refresh. What the workspace had there by then is what the sandbox began from, whatever the survey says.
func (l *Layer) recordHidden() error {
	r := recorder{Layer: l, facts: map[string]fact{}, packed: packedCache{}}
	if info, err := os.Stat(l.dir + "/" + refreshedFile); err == nil {
		r.since = info.ModTime().UnixNano()
	} else if !l.live { // there has been none, and will be none
		return nil
	}
	r.walk("", l.lower.peek(""), true, false)
	return l.amendBase(r.facts, false)
}

type recorder struct {
	*Layer
	since  int64
	facts  map[string]fact
	packed packedCache
}

// walk records the entries of dir. It is steady if it has not been moved there since the refresh.
func (r *recorder) walk(dir string, info fs.FileInfo, steady, replaced bool) {
	names, _ := r.upper.list(dir)
	if replaced {
		hidden, _ := r.lower.list(dir)
		names = union(names, hidden)
	}
	// An entry cannot come or go without a change to its directory.
	sameEntries := steady && (info == nil || stat(info).Ctim.Nano() < r.since)
	for _, last := range names {
		if last == "index" && inRepository(dir) && steady && !replaced {
			r.recordBranch(dir)
		}
		if last != "objects" || !inRepository(dir) {
			r.visit(join(dir, last), steady, sameEntries, replaced)
		}
	}
}

// visit is walk for one entry.
func (r *recorder) visit(name string, steady, sameEntries, replaced bool) {
	before, after := r.lower.peek(name), r.upper.peek(name)
	old := steady && before != nil && stat(before).Ctim.Nano() < r.since
	f, recorded := r.base.get(name), r.base.isRecorded(name)
	afresh := r.hidesAfresh(name, f.Applied, before, after)
	hides := replaced || !isDir(after)
	if !hides {
		hides, _ = r.opaque(name)
	}
	switch {
	case afresh, !recorded && (hides || !isDir(before)):
		seen := old
		if before == nil && isRef(name) {
			seen = sameEntries && r.sawPacked(name)
		} else if before == nil || before.IsDir() {
			seen = old || sameEntries
		}
		r.record(name, before, seen && (!replaced || before == nil || !r.mayBeHidden(name, before)))
	case recorded && hides && isRef(name) && isDir(after) && r.isApplied(name, after): // it has still seen the packed refs move
		hides = false
	case recorded && (hides || !strings.HasPrefix(f.Stamp, "d")): // the sandbox has seen nothing of the workspace there since
		return
	}
	if isDir(before) || isDir(after) {
		r.walk(name, before, old || sameEntries, hides)
	}
}

// record notes that the layer hides a path. If the sandbox has seen what the workspace has there, it began from that.
func (r *recorder) record(name string, before fs.FileInfo, seen bool) {
	f, stamp := r.base.get(name), stampOf(r.lower, name, before)
	if before == nil && isRef(name) {
		stamp = r.packed.value(r.lower, name)
	}
	f.Applied = ""
	if seen && stamp != f.Stamp {
		f = fact{Stamp: stamp}
		if isMergedWhole(name) {
			r.keepOriginal(r.lower, name, before)
		}
	}
	r.facts[name] = f
}

// sawPacked reports whether the sandbox has seen the workspace's packed-refs that would hold a ref, as that is now.
func (r *recorder) sawPacked(ref string) bool {
	dir, _, _ := strings.Cut(ref, "/refs/")
	list := join(dir, packedRefs)
	info := r.lower.peek(list)
	return info == nil || stat(info).Ctim.Nano() < r.since && (!r.base.isRecorded(list) || r.base.has(r.lower, list, info))
}

// hidesAfresh reports whether the sandbox has changed a path that had been applied, and where it saw the workspace until then.
func (r *recorder) hidesAfresh(name, applied string, before, after fs.FileInfo) bool {
	switch applied {
	case absent:
		return true
	case gone:
		return before == nil && after != nil && !isWhiteout(after)
	}
	return strings.HasPrefix(applied, "d") && !r.isApplied(name, after)
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(a, b...))))
}

// isUntouched reports whether the layer's file, which is no directory, has nothing in it that the workspace was not given.
func (l *Layer) isUntouched(name string, before, after fs.FileInfo) bool {
	if dir, last := split(name); last == "HEAD" && l.hasOwnIndex(dir) { // the two go together
		return false
	}
	if l.isApplied(name, after) {
		return true
	}
	if !isFile(after) || before == nil || l.base.has(l.lower, name, before) {
		return false
	}
	if stamp := contentStamp(l.upper, name, after); stamp != "" {
		return stamp == l.base.stamp(name)
	}
	content, mode, ok := l.original(name, after.Size())
	if !ok || mode != stat(after).Mode {
		return false
	}
	current, err := read(l.upper, name, after)
	return err == nil && string(current) == string(content)
}

// A follower writes the workspace's files through the mount. What it cannot write stays as it is, which loses nothing.
type follower struct {
	*Layer
	view      *tree
	facts     map[string]fact
	unlinked  map[string]mark // the applied files that have lost one of their links, by their former layerStamps
	uncovered bool            // the layer was changed from beneath
}

// follow updates the files in a directory of the layer that have been applied, and then changed outside.
func (f *follower) follow(dir string, replaced bool) {
	opaque, _ := f.opaque(dir)
	if replaced = replaced || opaque; !replaced {
		f.followRepository(dir)
	}
	names, _ := f.upper.list(dir)
	if replaced && f.isApplied(dir, f.upper.peek(dir)) {
		hidden, _ := f.lower.list(dir)
		names = union(names, hidden)
	}
	for _, last := range names {
		name := join(dir, last)
		if last == "objects" && !replaced && inRepository(dir) {
			continue
		}
		before, after := f.lower.peek(name), f.upper.peek(name)
		_, done := f.facts[name]
		switch {
		case done, isDir(after) && name != ".git" && f.isMounted(name):
		case isDir(after) && isDir(before):
			f.followMode(name, before, after)
			f.follow(name, replaced)
		case isDir(after):
			if f.isApplied(name, after) {
				f.follow(name, replaced)
				if !inRepository(name) && f.view.in("remove", name, entry.rmdir) == nil {
					f.copyIn(name)
				}
			}
		case f.base.has(f.lower, name, before), before == nil && isObject(name), before == nil && isWhiteout(after):
		case after == nil && (f.base.stamp(name) == "" || !f.base.isRecorded(name) || f.base.get(name).Applied == absent), f.isUntouched(name, before, after):
			if !isFile(after) || !hasWriter(f.upper, name) {
				f.copyIn(name)
			}
		}
	}
}

// followMode gives a directory of the layer the mode that it has got outside, unless the sandbox has given it another.
func (f *follower) followMode(name string, before, after fs.FileInfo) {
	known := f.base.get(name)
	outside, inside := stampOf(f.lower, name, before), stampOf(f.upper, name, after)
	if outside == known.Stamp || !strings.HasPrefix(known.Stamp, "d") {
		return
	}
	if inside == outside || inside == known.Stamp && f.view.chmod(name, carried(before)) == nil {
		known.Stamp = outside
		f.facts[name] = known
	}
}

// restampLinks keeps the other links to a file that was replaced from counting as changed, for their new ctime.
func (f *follower) restampLinks() {
	for name, known := range f.base.hidden {
		if was, ok := f.unlinked[known.Applied]; ok {
			if info := f.upper.peek(name); was.matches(f.upper, name, info, true) {
				known.Applied = f.layerStamp(name, info)
				f.facts[name] = known
			}
		}
	}
	clear(f.unlinked)
}

// isMounted reports whether a path is a mount point in the sandbox. To replace one from outside would undo its protection.
func (f *follower) isMounted(name string) bool {
	var s unix.Statx_t
	err := f.view.in("statx", name, func(e entry) error { return unix.Statx(e.dir, e.name, unix.AT_SYMLINK_NOFOLLOW, 0, &s) })
	return err == nil && s.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 || err != nil && !missing(err)
}

// copyIn makes a path in the sandbox as it is in the workspace.
func (f *follower) copyIn(name string) {
	before, shown := f.lower.peek(name), f.view.peek(name)
	if f.isMounted(name) || isDir(shown) || before != nil && before.Mode().Type() == fs.ModeIrregular {
		return
	}
	// The sandbox's guard could not cover such a file in time, since it is not there to be covered.
	if shown == nil && before != nil && f.mayBeHidden(name, before) {
		return
	}
	known, seen := fact{Stamp: stampOf(f.lower, name, before)}, f.upper.peek(name)
	if seen != nil && !isWhiteout(seen) && !seen.IsDir() && stat(seen).Nlink > 1 && f.isApplied(name, seen) {
		f.unlinked[f.layerStamp(name, seen)] = markOf(seen)
	}
	switch {
	case before == nil, before.IsDir():
		if shown != nil && f.view.forced("remove", name, entry.unlink) != nil {
			return
		}
		if seen = nil; before == nil {
			if isRef(name) {
				known.Stamp = packedCache{}.value(f.lower, name)
			}
			break
		}
		if f.view.forced("mkdir", name, func(e entry) error { return copyFile(f.lower, &Change{Path: name, After: before}, e) }) != nil {
			return
		}
		names, _ := f.lower.list(name)
		for _, last := range names {
			f.copyIn(join(name, last))
		}
		_ = f.view.chmod(name, carried(before))
		seen = f.upper.peek(name)
	case seen != nil && f.identical(name, before, seen):
		known.Original = cmp.Or(f.base.get(name).Original, f.base.stamp(name))
	default:
		if seen = f.write(name, before); seen == nil {
			return
		}
		f.keepOriginal(f.lower, name, before)
	}
	if known.Applied = f.layerStamp(name, seen); f.upper.peek(name) == nil {
		known.Applied = absent
	}
	f.facts[name] = known
}

// mayBeHidden reports whether the sandbox may have to be kept from a file of the workspace.
func (l *Layer) mayBeHidden(name string, info fs.FileInfo) bool {
	return !info.IsDir() && protect.Notable(name) || slices.ContainsFunc(l.Protected, func(pattern text) bool {
		return !strings.HasPrefix(string(pattern), IfNew) && forbids(string(pattern), l.lowerPath(name), &Change{After: info})
	})
}

// write replaces a file in the sandbox at a stroke. It returns the layer's new file, unless the sandbox has already changed that.
func (f *follower) write(name string, source fs.FileInfo) fs.FileInfo {
	dir, _ := split(name)
	draft, was := join(dir, ".contain-refresh-"+rand.Text()), f.layerStamp(name, f.upper.peek(name))
	err := f.view.forced("copy", draft, func(e entry) error { return copyFile(f.lower, &Change{Path: name, After: source}, e) })
	if err == nil && indexStamp(f.lower, name) != "" { // Git trusts the times in it that are earlier than its own
		err = f.view.setTime(draft, stat(source).Mtim.Nano())
	}
	written := f.upper.peek(draft)
	if err != nil || written == nil || f.layerStamp(name, f.upper.peek(name)) != was ||
		f.view.forced("replace", name, func(e entry) error { return rename(entry{e.dir, written.Name()}, e, 0) }) != nil {
		_ = f.view.forced("remove", draft, entry.unlink)
		return nil
	}
	if now := f.upper.peek(name); markOf(written).matches(f.upper, name, now, true) {
		return now
	}
	return nil
}

// heldDirs returns the directories in which the sandbox's processes hold something, and those above them.
// The kernel keeps what is in use in its cache.
func (f *follower) heldDirs(root *tree) []string {
	held := map[string]bool{}
	add := func(path string) {
		for name, ok := f.relative(path); ok && !held[name]; name, _ = split(name) {
			held[name] = true
		}
	}
	processes, _ := root.list("proc")
	for _, pid := range processes {
		if n, _ := strconv.Atoi(pid); n <= 1 {
			continue
		}
		links, _ := root.list("proc/" + pid + "/fd")
		for _, link := range append(links, "") {
			name := "proc/" + pid + "/fd/" + link
			if link == "" {
				name = "proc/" + pid + "/cwd"
			}
			target, _ := root.readlink(name)
			add(target)
		}
		if file, err := root.open("proc/" + pid + "/maps"); err == nil {
			mapped, _ := io.ReadAll(file)
			file.Close()
			for line := range strings.Lines(string(mapped)) {
				if i := strings.IndexByte(line, '/'); i >= 0 {
					add(strings.TrimSuffix(line[i:], "\n"))
				}
			}
		}
	}
	// Of the workspace's own directory, which is never replaced, only the entries that are held can be stale.
	delete(held, "")
	for name := range held {
		if !strings.Contains(name, "/") {
			f.renewFile(name)
		}
	}
	return slices.Sorted(maps.Keys(held))
}

// renew updates the entries of a directory that the layer does not have, and that the sandbox sees as they no longer are.
func (f *follower) renew(dir string) {
	for at := dir; at != ""; at, _ = split(at) {
		if opaque, _ := f.opaque(at); opaque || !isDir(f.view.peek(at)) || f.isMounted(at) && at != ".git" {
			return
		}
	}
	shown, _ := f.view.list(dir)
	current, _ := f.lower.list(dir)
	for _, last := range union(shown, current) {
		f.renewFile(join(dir, last))
	}
}

func (f *follower) renewFile(name string) {
	shown, current := f.view.peek(name), f.lower.peek(name)
	fresh := shown == nil && current == nil || shown != nil && current != nil &&
		stat(shown).Ctim == stat(current).Ctim && shown.Size() == current.Size()
	if !fresh && f.upper.peek(name) == nil {
		f.copyIn(name)
	}
}

// dropApplied takes what has been applied out of a layer that is not mounted, so that the workspace shows through.
// What cannot be removed does no harm. It reports whether the directory is now empty.
func (l *Layer) dropApplied(dir string) (empty bool) {
	if opaque, err := l.opaque(dir); err != nil || opaque && (!l.isApplied(dir, l.upper.peek(dir)) || l.uncover(dir) != nil) {
		return false
	}
	names, err := l.upper.list(dir)
	empty = err == nil
	for _, last := range names {
		name := join(dir, last)
		before, after := l.lower.peek(name), l.upper.peek(name)
		var remove func(entry) error
		if !isDir(after) {
			// The layer may need an object that has been pruned outside.
			if l.isUntouched(name, before, after) && (before != nil || !isObject(name)) {
				remove = entry.unlink
			}
		} else if applied := l.isApplied(name, after); (applied || isDir(before)) && l.dropApplied(name) && applied &&
			stampOf(l.upper, name, after) == l.base.stamp(name) {
			remove = entry.rmdir
		}
		empty = remove != nil && l.upper.forced("remove", name, remove) == nil && empty
	}
	return empty
}

// uncover makes an opaque directory hide its deleted entries one by one instead.
func (l *Layer) uncover(dir string) error {
	names, err := l.lower.list(dir)
	if missing(err) {
		err = nil
	}
	for _, last := range names {
		name := join(dir, last)
		if after := l.upper.peek(name); isDir(after) {
			err = cmp.Or(err, l.setOpaque(name, true))
		} else if after == nil && l.base.stamp(name) != "" {
			err = cmp.Or(err, l.upper.forced("mark", name, func(e entry) error { return unix.Mknodat(e.dir, e.name, unix.S_IFCHR, 0) }))
		}
	}
	if err != nil {
		return err
	}
	return l.setOpaque(dir, false)
}
