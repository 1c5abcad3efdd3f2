package layer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/layer/original"
)

// merge settles the conflicts that can be, and drops the changes that the workspace has no need of.
func (c *comparison) merge() {
	c.keepCheckouts()
	for i := range c.changes {
		if change := &c.changes[i]; change.Conflict && change.inGit != "" {
			c.mergeGit(change)
		} else if change.Conflict {
			c.mergeFile(change)
		}
	}
	stays := map[string]bool{} // the directories that must, for the sake of what is in them
	for _, change := range c.changes {
		for dir := change.Path; change.needless && change.Before != nil && !stays[dir] && dir != ""; dir, _ = split(dir) {
			stays[dir] = true
		}
	}
	for i := range c.changes {
		if change := &c.changes[i]; stays[change.Path] && isDir(change.Before) && !isDir(change.After) {
			change.Conflict, change.needless = change.After != nil, change.After == nil
		}
	}
	c.changes = slices.DeleteFunc(c.changes, func(change Change) bool {
		if change.needless {
			c.idle = append(c.idle, change)
		}
		return change.needless
	})
}

// original returns the content and mode that a file had when the layer's began from it.
// If size is not negative, one of another size will not do.
func (l *Layer) original(name string, size int64) (content []byte, mode uint32, ok bool) {
	f := l.base.get(name)
	for _, key := range []string{f.Original, f.Stamp} {
		if key != "" && !strings.Contains(key, "/") {
			if content, mode, ok = l.originals.Get(key); ok {
				return content, mode, true
			}
		}
	}
	blob, rest, _ := strings.Cut(f.Original, ":")
	var had int64
	if n, _ := fmt.Sscanf(rest, "%o:%d", &mode, &had); n != 2 || had > original.MaxSize || size >= 0 && size != had {
		return nil, 0, false
	}
	dir, _ := split(name)
	for dir != "" && !isDir(l.lower.peek(dir)) {
		dir, _ = split(dir)
	}
	content, err := runGit(l.lowerPath(dir), nil, "", "cat-file", "blob", blob)
	if err != nil || int64(len(content)) != had { // a filter may stand between the blob and the file
		return nil, 0, false
	}
	l.originals.Put(f.Original, mode, content)
	return content, mode, true
}

// mergeFile merges the two edits of a file, or says why not.
func (c *comparison) mergeFile(change *Change) {
	if change.Before == nil && change.After != nil && c.base.stamp(change.Path) != "" {
		change.Sides = "it was deleted outside, and changed in the overlay\n"
	}
	if !isFile(change.Before) || change.Before.Size() > original.MaxSize {
		return
	}
	outside, err := read(c.lower, change.Path, change.Before)
	if err != nil {
		return
	}
	was, mode, known := c.original(change.Path, -1)
	if known && mode == stat(change.Before).Mode && bytes.Equal(was, outside) { // it was only written again
		change.Conflict = false
		return
	}
	if change.After == nil {
		change.Sides = "it was changed outside, and deleted in the overlay\n"
	}
	if !isFile(change.After) || change.After.Size() > original.MaxSize {
		return
	}
	inside, err := read(c.upper, change.Path, change.After)
	if err != nil {
		return
	}
	merged, clean := mergeText(was, outside, inside)
	newMode := stat(change.After).Mode
	if newMode == mode {
		newMode = stat(change.Before).Mode
	} else if stat(change.Before).Mode != mode && stat(change.Before).Mode != newMode {
		change.Sides = fmt.Sprintf("its mode is %o outside, and %o in the overlay\n", change.Before.Mode().Perm(), change.After.Mode().Perm())
		clean = false
	}
	if known && clean {
		change.setMerged(merged, outside, newMode)
	} else {
		change.Sides += conflictingLines(merged)
	}
}

// setMerged settles a conflict with the given content.
func (c *Change) setMerged(content, outside []byte, mode uint32) {
	c.Conflict, c.Merged, c.merged, c.MergedMode = false, true, content, mode
	c.needless = bytes.Equal(content, outside) && mode == stat(c.Before).Mode
}

// markerSize is longer than Git's own, so that the markers are not taken for a file's.
const markerSize = 11

// mergeText is Git's three-way merge. The result has markers if it is not clean, and is nil for binary files.
func mergeText(was, outside, inside []byte) (merged []byte, clean bool) {
	switch {
	case bytes.Equal(was, inside), bytes.Equal(outside, inside):
		return outside, true
	case bytes.Equal(was, outside):
		return inside, true
	}
	err := withFiles(map[string][]byte{"outside": outside, "original": was, "overlay": inside}, func(dir string) (err error) {
		merged, err = runGit(dir, isolatedGit(dir), "", "merge-file", "-p", "--marker-size="+strconv.Itoa(markerSize), "outside", "original", "overlay")
		return err
	})
	return merged, err == nil
}

// conflictingLines returns the marked parts of a merge, each under its line number outside.
func conflictingLines(merged []byte) string {
	const most = 8 << 10
	var sides strings.Builder
	number, within, counted := 1, false, true
	for line := range bytes.Lines(merged) {
		marker := byte(0)
		if len(line) > markerSize && bytes.Count(line[:markerSize], line[:1]) == markerSize {
			marker = line[0]
		}
		switch {
		case marker == '<' && !within:
			within = true
			fmt.Fprintf(&sides, "<<<<<<< outside, line %d\n", number)
		case marker == '=' && within:
			counted = false
			sides.WriteString("=======\n")
		case marker == '>' && within:
			within, counted = false, true
			sides.WriteString(">>>>>>> overlay\n")
		default:
			if counted {
				number++
			}
			if within {
				sides.Write(line)
			}
		}
		if sides.Len() > most {
			return sides.String()[:most] + "...\n"
		}
	}
	return sides.String()
}

// withFiles calls f with a temporary directory that has the given files. A name that ends in a slash is a directory.
func withFiles(files map[string][]byte, f func(dir string) error) error {
	dir, err := os.MkdirTemp("", "contain-git-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(dir+"/"+name), 0o700); err != nil {
			return err
		}
		if !strings.HasSuffix(name, "/") {
			if err := os.WriteFile(dir+"/"+name, content, 0o600); err != nil {
				return err
			}
		}
	}
	return f(dir)
}

// emptyRepository returns the files of one, for [withFiles].
func emptyRepository() map[string][]byte {
	return map[string][]byte{".git/HEAD": []byte("ref: refs/heads/main\n"), ".git/objects/": nil, ".git/refs/": nil}
}

// isolatedGit returns the variables with which Git heeds no settings but those in dir.
func isolatedGit(dir string) []string {
	return []string{"GIT_DIR=" + dir + "/.git", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
}

// mergeGit settles a conflict in a Git directory.
func (c *comparison) mergeGit(change *Change) {
	name, was := change.inGit, c.base.stamp(change.Path)
	dir := change.gitDir()
	history := beneath(name, "refs") || beneath(name, "logs")
	switch {
	case history && isDir(change.After) && change.Before == nil: // Git removes a directory that it has emptied
		change.Conflict = false
	case history && change.After == nil && was == "": // it is new outside, in a directory that the layer's Git had emptied
		change.Conflict, change.needless = false, true
	case beneath(name, "refs") && change.After == nil && readPackedRefs(c.upper, dir)[name] == was: // the layer has only packed it
		change.Conflict, change.needless = false, true
	case beneath(name, "refs/remotes"), isTransient(name): // the outside's is as good
		change.Conflict, change.needless = false, true
	case beneath(name, "logs") && (!isFile(change.Before) || !isFile(change.After)): // its ref decides
		change.Conflict = false
	case beneath(name, "refs"), name == "HEAD":
		c.showRef(change)
	case isFile(change.Before) && isFile(change.After) && (history || name == packedRefs || name == "index"):
		outside, err1 := read(c.lower, change.Path, change.Before)
		inside, err2 := read(c.upper, change.Path, change.After)
		if err1 != nil || err2 != nil {
			return
		}
		merge := mergeLog
		switch name {
		case packedRefs:
			merge = c.mergePacked
		case "index":
			merge = c.mergeIndex
		}
		if merged, ok := merge(change, outside, inside); ok {
			change.setMerged(merged, outside, stat(change.Before).Mode)
		}
	default:
		c.mergeFile(change)
	}
}

// gitDir returns the Git directory that holds the change.
func (c *Change) gitDir() string { return strings.TrimSuffix(strings.TrimSuffix(c.Path, c.inGit), "/") }

// isTransient reports whether a path in a Git directory only tells of the last command.
func isTransient(inGit string) bool {
	return slices.Contains([]string{"COMMIT_EDITMSG", "ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "gc.log", "gc.pid", "info/refs"}, inGit)
}

func (c *comparison) showRef(change *Change) {
	value := func(t *tree, info fs.FileInfo) string {
		content, _ := read(t, change.Path, info)
		return cmp.Or(strings.TrimSpace(string(content)), strings.TrimPrefix(readPackedRefs(t, change.gitDir())[change.inGit], "p"), "deleted")
	}
	change.Sides = fmt.Sprintf("it is %.100s outside, and %.100s in the overlay\n", value(c.lower, change.Before), value(c.upper, change.After))
}

// mergeLog adds to a reflog the entries that only the layer has.
func mergeLog(_ *Change, outside, inside []byte) ([]byte, bool) {
	has := map[string]bool{}
	for line := range bytes.Lines(outside) {
		has[string(line)] = true
	}
	merged := slices.Clone(outside)
	for line := range bytes.Lines(inside) {
		if !has[string(line)] {
			merged = append(merged, line...)
		}
	}
	return merged, true
}

// mergeEntries merges three maps. It returns the keys that were changed in two ways, and leaves them as they are outside.
func mergeEntries(was, outside, inside map[string]string) (merged map[string]string, conflicts []string) {
	merged = maps.Clone(outside)
	for _, key := range union(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(inside))) {
		switch {
		case inside[key] == was[key], inside[key] == outside[key]:
		case outside[key] != was[key]:
			conflicts = append(conflicts, key)
		case inside[key] == "":
			delete(merged, key)
		default:
			merged[key] = inside[key]
		}
	}
	return merged, conflicts
}

// mergePacked merges packed-refs one ref at a time.
func (c *comparison) mergePacked(change *Change, outside, inside []byte) ([]byte, bool) {
	was, _, known := c.original(change.Path, -1)
	if !known && c.base.stamp(change.Path) != "" {
		return nil, false
	}
	ours, theirs := parsePackedRefs(outside), parsePackedRefs(inside)
	merged, conflicts := mergeEntries(parsePackedRefs(was), ours, theirs)
	for _, ref := range conflicts { // one side may only have packed it
		switch value := c.base.stamp(join(change.gitDir(), ref)); {
		case theirs[ref] == value, beneath(ref, "refs/remotes"):
		case ours[ref] != value:
			change.Sides += fmt.Sprintf("%s was changed on both sides\n", ref)
		case theirs[ref] == "":
			delete(merged, ref)
		default:
			merged[ref] = theirs[ref]
		}
	}
	if maps.Equal(merged, ours) {
		return outside, change.Sides == ""
	}
	return formatPackedRefs(merged), change.Sides == ""
}

func formatPackedRefs(refs map[string]string) []byte {
	text := []byte("# pack-refs with: sorted \n") // Git peels the tags itself
	for _, ref := range slices.Sorted(maps.Keys(refs)) {
		text = fmt.Appendf(text, "%s %s\n", refs[ref][1:], ref)
	}
	return text
}

// deletePacked takes out of packed-refs each ref that the layer has deleted, and that was packed outside meanwhile.
func (c *comparison) deletePacked(dir string) {
	name := join(dir, packedRefs)
	before := c.lower.peek(name)
	if !isFile(before) || !isDir(c.upper.peek(join(dir, "refs"))) || c.base.has(c.lower, name, before) {
		return
	}
	was, _, known := c.original(name, -1)
	if !known && c.base.stamp(name) != "" {
		return
	}
	seen := parsePackedRefs(was)
	if c.upper.peek(name) != nil {
		seen = readPackedRefs(c.upper, dir)
	}
	change := Change{Path: name, Before: before, After: before, internal: internal{inGit: packedRefs, applied: gone}}
	i := slices.IndexFunc(c.changes, func(c Change) bool { return c.Path == name })
	refs := readPackedRefs(c.lower, dir)
	if i >= 0 && !c.changes[i].Merged {
		return
	} else if i >= 0 {
		change, refs = c.changes[i], parsePackedRefs(c.changes[i].merged)
	}
	count := len(refs)
	for ref, value := range refs {
		if path := join(dir, ref); seen[ref] == "" && c.base.stamp(path) == value && c.lower.peek(path) == nil && c.isDeleted(path) {
			delete(refs, ref)
			c.idle = append(c.idle, Change{Path: path, internal: internal{inGit: ref, applied: gone}})
		}
	}
	if len(refs) == count {
		return
	}
	change.setMerged(formatPackedRefs(refs), nil, stat(before).Mode)
	if i >= 0 {
		c.changes[i] = change
	} else {
		c.changes = append(c.changes, change)
	}
}

// isDeleted reports whether the layer hides a path of the workspace, and has nothing in its place.
func (l *Layer) isDeleted(name string) bool {
	if info := l.upper.peek(name); info != nil {
		return isWhiteout(info)
	}
	for dir, _ := split(name); dir != ""; dir, _ = split(dir) {
		if opaque, _ := l.opaque(dir); opaque || isWhiteout(l.upper.peek(dir)) {
			return true
		}
	}
	return false
}

// mergeIndex stages in the workspace's index what was staged in the layer's.
func (c *comparison) mergeIndex(change *Change, outside, inside []byte) (merged []byte, ok bool) {
	was, _, known := c.original(change.Path, -1)
	if !known && c.base.stamp(change.Path) != "" {
		return nil, false
	}
	files := emptyRepository()
	files["outside"], files["inside"] = outside, inside
	if known {
		files["original"] = was
	}
	if hashSizeOf(outside) > 20 {
		files[".git/config"] = []byte("[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n")
	}
	c.addSharedIndexes(files, change.gitDir())
	err := withFiles(files, func(dir string) (err error) {
		git := func(index, input string, args ...string) string {
			output, failure := runGit(dir, append(isolatedGit(dir), "GIT_INDEX_FILE="+dir+"/"+index), input, args...)
			err = cmp.Or(err, failure)
			return string(output)
		}
		staged := func(index string) map[string]string {
			entries := map[string]string{} // a path has several during a merge
			for line := range strings.SplitSeq(git(index, "", "ls-files", "--stage", "-z"), "\x00") {
				if _, path, ok := strings.Cut(line, "\t"); ok {
					entries[path] += line + "\x00"
				}
			}
			return entries
		}
		ours := staged("outside")
		entries, conflicts := mergeEntries(staged("original"), ours, staged("inside"))
		if err != nil {
			return err
		}
		for _, path := range conflicts {
			change.Sides += fmt.Sprintf("%q was staged or committed on both sides\n", path)
		}
		updates := indexUpdates(ours, entries)
		merged = outside
		if conflicts != nil || updates == "" {
			return nil
		}
		// With an early time, Git trusts none of the times in it, and will look at each file again.
		_ = unix.UtimesNano(dir+"/outside", []unix.Timespec{{Sec: 1}, {Sec: 1}})
		git("outside", updates, "update-index", "--no-split-index", "-z", "--index-info")
		if err == nil {
			merged, err = os.ReadFile(dir + "/outside")
		}
		return err
	})
	return merged, err == nil && change.Sides == ""
}

// addSharedIndexes adds to files what the split indexes of both sides need.
func (c *comparison) addSharedIndexes(files map[string][]byte, gitDir string) {
	for _, t := range []*tree{c.lower, c.upper} {
		names, _ := t.list(gitDir)
		for _, last := range names {
			if name := join(gitDir, last); strings.HasPrefix(last, "sharedindex.") && isFile(t.peek(name)) {
				files[".git/"+last], _ = read(t, name, t.peek(name)) // or Git fails
			}
		}
	}
}

// indexUpdates returns the input with which git update-index turns one set of entries into another.
func indexUpdates(from, to map[string]string) string {
	var updates strings.Builder
	for path, entry := range from {
		if to[path] != entry {
			updates.WriteString("0 " + strings.Fields(entry)[1] + "\t" + path + "\x00")
		}
	}
	for path, entry := range to {
		if from[path] != entry {
			updates.WriteString(entry)
		}
	}
	return updates.String()
}

// keepCheckouts leaves a working tree on its branch, with its index, if both sides have
// been at work on different branches. The layer's branch and its edits arrive all the same.
func (c *comparison) keepCheckouts() {
	checkouts := map[string][]*Change{}
	for i := range c.changes {
		if change := &c.changes[i]; change.inGit == "HEAD" || change.inGit == "index" || change.inGit == "logs/HEAD" {
			checkouts[change.gitDir()] = append(checkouts[change.gitDir()], change)
		}
	}
	for dir, changes := range checkouts {
		if !c.onDifferentBranches(dir) {
			continue
		}
		head, index := join(dir, "HEAD"), join(dir, "index")
		moved := !c.base.has(c.lower, head, c.lower.peek(head)) || !c.base.has(c.lower, index, c.lower.peek(index)) && c.hasStaged(index)
		for _, change := range changes {
			if moved && change.inGit == "logs/HEAD" && change.After != nil {
				*change = Change{Path: change.Path, After: change.After, Skipped: true, internal: change.internal}
			} else if moved && change.After != nil {
				*change = Change{Path: change.Path, After: change.After, Skipped: true, internal: change.internal, Note: "the workspace stays on its own branch"}
			}
		}
	}
}

// hasStaged reports whether an index of the workspace has other entries than it had. A split one can differ with none.
func (c *comparison) hasStaged(index string) bool {
	was, _, known := c.original(index, -1)
	now, err := read(c.lower, index, c.lower.peek(index))
	if !known || err != nil {
		return true
	}
	merged, ok := c.mergeIndex(&Change{Path: index, internal: internal{inGit: "index"}}, was, now)
	return !ok || !bytes.Equal(merged, was)
}

// onDifferentBranches reports whether the layer is on a branch that the workspace is not on, and is in the midst of nothing.
func (c *comparison) onDifferentBranches(dir string) bool {
	for _, pending := range []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"} {
		if isFile(c.upper.peek(join(dir, pending))) {
			return false
		}
	}
	head := join(dir, "HEAD")
	outside, inside := stampOf(c.lower, head, c.lower.peek(head)), c.base.stamp(head)
	if info := c.upper.peek(head); info != nil {
		inside = stampOf(c.upper, head, info)
	}
	return strings.HasPrefix(inside, "s") && inside != outside // a detached HEAD could be all that names its commits
}

// runGit runs Git in a directory, with none of the caller's variables for it. It returns the output even after a failure.
func runGit(dir string, env []string, input string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute) // the workload may have left a FIFO for it to read
	defer cancel()
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor="}, args...)...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(input)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_") && !strings.HasPrefix(v, "GIT_CONFIG_GLOBAL=")
	})
	cmd.Env = append(append(cmd.Env, "GIT_NO_LAZY_FETCH=1"), env...)
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%.200q", bytes.TrimSpace(exit.Stderr))
	}
	return output, err
}
