package protect

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/wire"
)

// HistoryName is the directory, in a Git directory, that keeps its history. A sandbox cannot write it.
//
//	objects/       a hard link to each of Git's objects and packs, which takes no room while Git has it too
//	TIME-DIGEST/   a copy of HEAD and the references, as they were before a run
const HistoryName = "contain-history"

// retention is how long the history keeps what Git no longer has.
const retention = 7 * 24 * time.Hour

// KeepHistory brings the kept history of a Git directory up to date. Its cost follows
// what has changed. The result is zero if the directory has no history, or only its owner, another user, can write it.
func KeepHistory(gitDir string) (wire.History, error) {
	if stat := new(unix.Stat_t); unix.Stat(gitDir, stat) == nil && int(stat.Uid) != unix.Geteuid() && stat.Mode&0o022 == 0 {
		return wire.History{}, nil // root would leave files there that the owner cannot remove
	}
	root, err := os.OpenRoot(gitDir) // an earlier workload may have left links
	if err != nil {
		return wire.History{}, err
	}
	defer root.Close()
	dirs := slices.DeleteFunc(namesIn(root, "objects"), func(name string) bool { return len(name) != 2 && name != "pack" })
	refs := readReferences(root)
	if _, ok := refs["HEAD"]; !ok || len(dirs) == 0 || len(dirs) == 1 && len(namesIn(root, "objects/"+dirs[0])) == 0 {
		return wire.History{}, nil
	}
	if err := root.MkdirAll(HistoryName+"/objects", 0o777); err != nil {
		return wire.History{}, err
	} else if info, err := root.Lstat(HistoryName); err != nil || !info.IsDir() {
		return wire.History{}, fmt.Errorf("%s is no directory", HistoryName)
	}
	for _, dir := range dirs {
		if err := linkObjects(root, "objects/"+dir); err != nil {
			return wire.History{}, err
		}
	}
	copied, err := copyReferences(root, refs)
	kept, to := gitDir+"/"+HistoryName+"/", " "+Quote(gitDir)
	restore := "cp -Rlf " + Quote(kept+"objects") + to + " && cp -Rf " + Quote(kept+copied+"/.") + to
	if path.Base(gitDir) == ".git" {
		restore += " && git -C " + Quote(path.Dir(gitDir)) + " reset -q"
	}
	return wire.History{GitDir: gitDir, Restore: restore}, err
}

func namesIn(root *os.Root, dir string) []string {
	file, err := root.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(0)
	return names
}

// linkObjects links one directory of objects. Its twin has the same time once that is done.
func linkObjects(root *os.Root, dir string) error {
	twin := HistoryName + "/" + dir
	info, err := root.Lstat(dir)
	if err != nil || !info.IsDir() {
		return nil //nolint:nilerr // git gc has just removed it
	}
	if done, err := root.Lstat(twin); err == nil && done.ModTime().Equal(info.ModTime()) {
		return nil
	}
	if err := root.MkdirAll(twin, 0o777); err != nil {
		return err
	}
	have := map[string]bool{}
	for _, name := range namesIn(root, twin) {
		have[name] = true
	}
	for _, name := range namesIn(root, dir) {
		if have[name] || strings.Contains(name, "tmp") || strings.HasPrefix(name, "multi-pack") {
			continue
		}
		err := root.Link(dir+"/"+name, twin+"/"+name)
		if err != nil && !errors.Is(err, fs.ErrExist) { // the file system has no hard links, or the file is another user's
			err = copyFile(root, dir+"/"+name, twin+"/"+name)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if time.Since(info.ModTime()) > 50*time.Millisecond { // or a change now could leave it the same
		_ = root.Chtimes(twin, time.Time{}, info.ModTime()) // without this it is read again
	}
	return nil
}

func copyFile(root *os.Root, from, to string) error {
	source, err := root.OpenFile(from, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	if info, err := source.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	name := draftName()
	draft, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	defer root.Remove(name) //nolint:errcheck // it has been renamed, unless there is an error already
	_, err = io.Copy(draft, source)
	if err := cmp.Or(err, draft.Close()); err != nil {
		return err
	}
	return root.Rename(name, to)
}

func draftName() string {
	return HistoryName + "/draft-" + strconv.Itoa(unix.Gettid()) + "-" + strconv.FormatInt(time.Now().UnixNano(), 36)
}

// readReferences returns the content of the files that say which commits matter.
func readReferences(root *os.Root) map[string][]byte {
	files := map[string][]byte{}
	for _, top := range []string{"HEAD", "packed-refs", "shallow", "refs", "reftable", "logs/refs/stash"} {
		_ = fs.WalkDir(root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() || strings.HasSuffix(name, ".lock") {
				return nil //nolint:nilerr // most have only some of these
			}
			if info, err := entry.Info(); err == nil && info.Size() < 256<<20 {
				if content, err := root.ReadFile(name); err == nil {
					files[name] = content
				}
			}
			return nil
		})
	}
	return files
}

// copyReferences returns the name of the directory that has them, which it makes unless an earlier run has.
func copyReferences(root *os.Root, refs map[string][]byte) (string, error) {
	var sum [sha256.Size]byte
	for name, content := range refs { // in any order
		for i, b := range sha256.Sum256(append([]byte(name+"\x00"), content...)) {
			sum[i] ^= b
		}
	}
	digest, earlier := fmt.Sprintf("-%x", sum[:6]), namesIn(root, HistoryName)
	if i := slices.IndexFunc(earlier, func(name string) bool { return strings.HasSuffix(name, digest) }); i >= 0 {
		_ = root.Chtimes(HistoryName+"/"+earlier[i], time.Time{}, time.Now()) // it is kept from its last use
		return earlier[i], nil
	}
	draft, copied := draftName(), time.Now().UTC().Format("20060102T150405Z")+digest
	err := root.MkdirAll(draft+"/refs", 0o777)
	for name, content := range refs {
		err = cmp.Or(err, root.MkdirAll(path.Dir(draft+"/"+name), 0o777), root.WriteFile(draft+"/"+name, content, 0o666))
	}
	if err == nil {
		err = root.Rename(draft, HistoryName+"/"+copied)
	}
	if err != nil {
		_ = root.RemoveAll(draft) // or a later run does
	}
	if errors.Is(err, fs.ErrExist) { // another sandbox has just made it
		return copied, nil
	}
	if today := copied[:8]; err == nil && !slices.ContainsFunc(earlier, func(name string) bool { return strings.HasPrefix(name, today) }) {
		prune(root, earlier)
	}
	return copied, err
}

// prune removes what is past its retention. An object's ctime says when Git removed its own name for it.
func prune(root *os.Root, copies []string) {
	for _, name := range copies {
		if info, err := root.Lstat(HistoryName + "/" + name); err == nil && name != "objects" && time.Since(info.ModTime()) > retention {
			_ = root.RemoveAll(HistoryName + "/" + name) // or it is tried again
		}
	}
	for _, dir := range namesIn(root, HistoryName+"/objects") {
		for _, name := range namesIn(root, HistoryName+"/objects/"+dir) {
			object := "objects/" + dir + "/" + name
			if _, err := root.Lstat(object); errors.Is(err, fs.ErrNotExist) {
				if changed := VersionOf(root.Name() + "/" + HistoryName + "/" + object).Changed; time.Since(time.Unix(0, changed)) > retention {
					_ = root.Remove(HistoryName + "/" + object) // likewise
				}
			}
		}
	}
}
