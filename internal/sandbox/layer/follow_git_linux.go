package layer

import (
	"cmp"
	"encoding/hex"
	"maps"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// The files of a Git directory make sense only together. A sandbox that saw some of them as it
// left them and the rest as they are outside would lack objects, or commit the reverse of your work.

// followRepositories is followRepository for each directory of a layer that is not mounted.
func (f *follower) followRepositories(dir string) {
	if opaque, err := f.opaque(dir); err != nil || opaque {
		return
	}
	f.followRepository(dir)
	names, _ := f.upper.list(dir)
	for _, last := range names {
		if name := join(dir, last); isDir(f.upper.peek(name)) && isDir(f.lower.peek(name)) {
			f.followRepositories(name)
		}
	}
}

// followRepository does nothing unless dir is a Git directory of the workspace.
func (f *follower) followRepository(dir string) {
	if !inRepository(dir) || !isGitDir(f.lower, dir) {
		return
	}
	objects := join(dir, "objects")
	if opaque, err := f.opaque(objects); err == nil && !opaque {
		f.uncoverObjects(dir, objects)
	}
	f.followPacked(dir)
	if f.hasOwnIndex(dir) {
		f.keepBranch(dir)
		f.stageFromOutside(dir)
	}
}

// uncoverObjects takes back the deletions of a gc in the sandbox, which would hide the objects that are made outside later.
// Apply ignores them anyway.
func (f *follower) uncoverObjects(gitDir, dir string) {
	names, _ := f.upper.list(dir)
	for _, last := range names {
		name := join(dir, last)
		if inGit := name[len(gitDir)+1:]; !isStored(inGit) || isCache(inGit) {
			continue
		}
		if info := f.upper.peek(name); isWhiteout(info) {
			f.uncovered = f.upper.forced("remove", name, entry.unlink) == nil || f.uncovered
		} else if isDir(info) {
			if opaque, _ := f.opaque(name); opaque {
				f.uncovered = f.setOpaque(name, false) == nil || f.uncovered
			}
			f.uncoverObjects(gitDir, name)
		}
	}
}

// followPacked moves each ref that the sandbox has only packed, and that has moved outside since.
func (f *follower) followPacked(gitDir string) {
	list := join(gitDir, packedRefs)
	info := f.upper.peek(list)
	if !isFile(info) || f.isApplied(list, info) {
		return
	}
	was, refs, moved := f.layerStamp(list, info), readPackedRefs(f.upper, gitDir), map[string]fact{}
	for ref, value := range refs {
		name := join(gitDir, ref)
		if now := contentStamp(f.lower, name, f.lower.peek(name)); strings.HasPrefix(now, "p") && now != value && f.base.stamp(name) == value && f.isDeleted(name) {
			refs[ref], moved[name] = now, fact{Stamp: now}
		}
	}
	if len(moved) > 0 && f.writeAsGit(list, was, formatPackedRefs(refs)) {
		maps.Copy(f.facts, moved)
	}
}

// hasOwnIndex reports whether the sandbox has staged or committed something that has not been applied.
func (l *Layer) hasOwnIndex(gitDir string) bool {
	index := join(gitDir, "index")
	stamp := indexStamp(l.upper, index)
	return stamp != "" && stamp != l.base.stamp(index) && stamp != l.base.get(index).Applied
}

// keepBranch holds the sandbox to the branch that its index belongs to, when the workspace has left that.
func (f *follower) keepBranch(gitDir string) {
	head := join(gitDir, "HEAD")
	if f.upper.peek(head) != nil || f.base.has(f.lower, head, f.lower.peek(head)) {
		return
	}
	was := f.base.stamp(head)
	content, err := hex.DecodeString(strings.TrimPrefix(was, "s"))
	if commit, detached := strings.CutPrefix(was, "p"); detached {
		content, err = []byte(commit+"\n"), nil
	}
	if err == nil && len(content) > 0 && f.writeAsGit(head, gone, content) {
		f.facts[head] = fact{Stamp: was}
	}
}

// stageFromOutside merges into the sandbox's index what was staged or committed outside on the same branch.
func (f *follower) stageFromOutside(gitDir string) {
	head, index := join(gitDir, "HEAD"), join(gitDir, "index")
	if own := f.upper.peek(head); own != nil && stampOf(f.upper, head, own) != stampOf(f.lower, head, f.lower.peek(head)) {
		return
	}
	before := f.lower.peek(index)
	if !isFile(before) || f.base.has(f.lower, index, before) {
		return
	}
	outside, err1 := read(f.lower, index, before)
	inside, err2 := read(f.upper, index, f.upper.peek(index))
	if err1 != nil || err2 != nil {
		return
	}
	c := comparison{Layer: f.Layer}
	merged, ok := c.mergeIndex(&Change{Path: index, internal: internal{inGit: "index"}}, outside, inside)
	if stamp := stampIndex(outside); ok && stamp != "" && f.writeAsGit(index, stampIndex(inside), merged) {
		f.originals.Put(stamp, stat(before).Mode, outside)
		f.facts[index] = fact{Stamp: stamp}
	}
}

// writeAsGit replaces a file under Git's lock, if its layerStamp is still was.
func (f *follower) writeAsGit(name, was string, content []byte) bool {
	return f.view.forced("write", name, func(e entry) error {
		lock := entry{e.dir, e.name + ".lock"}
		fd, err := unix.Openat(lock.dir, lock.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), lock.name)
		_, err = file.Write(content)
		// With an early time, Git trusts none of the times in an index.
		err = cmp.Or(err, file.Chmod(0o644), unix.Futimes(fd, []unix.Timeval{{Sec: 1}, {Sec: 1}}), file.Close())
		if err == nil && f.layerStamp(name, f.upper.peek(name)) != was {
			err = unix.EBUSY
		}
		if err == nil {
			err = rename(lock, e, 0)
		}
		if err != nil {
			_ = lock.unlink()
		}
		return err
	}) == nil
}

// recordBranch notes the HEAD that the sandbox has seen, which its index belongs to.
func (r *recorder) recordBranch(gitDir string) {
	head := join(gitDir, "HEAD")
	info := r.lower.peek(head)
	if isFile(info) && stat(info).Ctim.Nano() < r.since && r.upper.peek(head) == nil && !r.base.has(r.lower, head, info) {
		r.facts[head] = fact{Stamp: stampOf(r.lower, head, info)}
	}
}
