package layer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/layer/flush"
	"github.com/contain/contain/internal/sandbox/layer/original"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
)

const version = 3

// gitLayer is the directory, in a layer's, that holds the changes to a repository outside its workspace.
const gitLayer = "git"

// IfNew begins a protected pattern that does not apply to a match that the workspace already has.
const IfNew = "new:"

// A record is layer.json.
type record struct {
	Version   int    `json:"version"`
	Workspace text   `json:"workspace"`
	GitDir    text   `json:"git_dir,omitempty"`  // a repository outside the workspace, which is shown as its .git
	Protected []text `json:"protected"`          // absolute patterns
	Made      []text `json:"made,omitempty"`     // the Git directories, and submodules' .git files, that the workspace has got from the layer
	Applying  bool   `json:"applying,omitempty"` // version 1, which had no journal, may have applied some of it
}

// A text is stored as a Go string literal where JSON could not carry its bytes.
type text string

func (t text) MarshalText() ([]byte, error) {
	if !utf8.ValidString(string(t)) || strings.HasPrefix(string(t), `"`) {
		return strconv.AppendQuote(nil, string(t)), nil
	}
	return []byte(t), nil
}

func (t *text) UnmarshalText(stored []byte) (err error) {
	value := string(stored)
	if strings.HasPrefix(value, `"`) {
		value, err = strconv.Unquote(value)
	}
	*t = text(value)
	return err
}

// A Layer is an overlay that nothing else is reading or applying.
type Layer struct {
	record
	journal
	name, dir    string
	review, lock *os.File
	live         bool // it is mounted
	upper, lower *tree
	base         *base // nil until it is read
	originals    *original.Store
}

// Store returns the directory of the caller's layers, which may not exist.
func Store() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "contain/overlays"), nil
	} else if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, ".local/state/contain/overlays"), nil
	}
	return "", errors.New("overlays are kept in $XDG_STATE_HOME or $HOME, and neither is set")
}

// Names lists the layers.
func Names() (names []string, err error) {
	store, err := Store()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(store)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.Name()[0] != '.' {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func locate(name string) (string, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if name == "" || len(name) > 64 || name[0] == '.' || name[0] == '-' || strings.Trim(name, allowed) != "" {
		return "", fmt.Errorf("%q cannot name an overlay: want up to 64 letters, digits, dots, dashes and underscores, with no dot or dash first", name)
	}
	store, err := Store()
	return store + "/" + name, err
}

type missingError string

func (e missingError) Error() string      { return fmt.Sprintf("there is no overlay named %q", string(e)) }
func (missingError) Is(target error) bool { return target == fs.ErrNotExist }

func inUse(name string) error {
	return fmt.Errorf("the overlay %q is in use; wait for its command to end", name)
}

// acquire locks the layer in dir, once others have finished reading or applying it.
func acquire(name, dir string) (l *Layer, err error) {
	l = &Layer{name: name, dir: dir, originals: original.Open(dir)}
	if l.review, err = os.OpenFile(dir+"/review", os.O_RDONLY|os.O_CREATE, 0o600); err == nil {
		err = flock(l.review, unix.LOCK_EX)
	}
	if err == nil {
		held, _ := l.review.Stat()
		if named, _ := os.Stat(l.review.Name()); !os.SameFile(held, named) { // it was removed meanwhile
			l.Close()
			return acquire(name, dir)
		}
		l.lock, err = os.OpenFile(dir+"/lock", os.O_RDONLY|os.O_CREATE, 0o600)
	}
	// The first refusal may come from a run that has ended, and is flushing.
	for range 2 {
		if err == nil {
			if l.live = flock(l.lock, unix.LOCK_EX|unix.LOCK_NB) != nil; l.live {
				err = flock(l.lock, unix.LOCK_SH)
			}
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = missingError(name)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func flock(file *os.File, how int) error {
	for {
		if err := unix.Flock(int(file.Fd()), how); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("flock", err)
		}
	}
}

func (l *Layer) load() error {
	content, err := os.ReadFile(l.dir + "/layer.json")
	if errors.Is(err, fs.ErrNotExist) {
		return missingError(l.name)
	} else if err == nil {
		err = json.Unmarshal(content, &l.record)
	}
	if err == nil && (l.Version < 1 || l.Version > version) {
		err = fmt.Errorf("it has version %d, and this program reads up to %d", l.Version, version)
	}
	if err = cmp.Or(err, l.loadJournal()); err != nil {
		return fmt.Errorf("the overlay %q: %w", l.name, err)
	}
	if l.Version == 1 {
		l.recoverWorkspace()
	}
	return nil
}

// recoverWorkspace finds a workspace whose path is not UTF-8. Version 1 stored each such byte as U+FFFD.
func (l *Layer) recoverWorkspace() {
	stored, found := string(l.Workspace), "/"
	if _, err := os.Lstat(stored); err == nil || !strings.ContainsRune(stored, utf8.RuneError) {
		return
	}
	for name := range strings.SplitSeq(stored[1:], "/") {
		if strings.ContainsRune(name, utf8.RuneError) {
			entries, _ := os.ReadDir(found)
			entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return string([]rune(e.Name())) != name })
			if len(entries) != 1 {
				return
			}
			name = entries[0].Name()
		}
		found = filepath.Join(found, name)
	}
	l.Workspace = text(found)
	for i, pattern := range l.Protected {
		l.Protected[i] = text(strings.Replace(string(pattern), glob.Quote(stored), glob.Quote(found), 1))
	}
}

func (l *Layer) save() error {
	l.Version = version
	content, err := json.Marshal(l.record)
	return cmp.Or(err, l.write("layer.json", content, true))
}

// write replaces one of the layer's files at a stroke.
func (l *Layer) write(name string, content []byte, durable bool) error {
	draft := l.dir + "/draft"
	os.Remove(draft) // a kill may have left one of any mode
	err := os.WriteFile(draft, content, 0o600)
	if err == nil && durable {
		err = flush.File(draft)
	}
	if err == nil {
		err = os.Rename(draft, l.dir+"/"+name)
	}
	if err != nil {
		os.Remove(draft)
	} else if durable {
		err = flush.File(l.dir)
	}
	return err
}

func (l *Layer) openRoots() (err error) {
	workspace := string(l.Workspace)
	if resolved, err := filepath.EvalSymlinks(workspace); err != nil || resolved != workspace {
		return fmt.Errorf("the workspace of the overlay %q, %q, has been moved or removed", l.name, workspace)
	}
	if l.lower, err = openTree(unix.AT_FDCWD, workspace); err == nil && l.GitDir != "" {
		err = l.lower.graft(unix.AT_FDCWD, string(l.GitDir))
	}
	if err != nil || l.phase == finishing && !l.Keep {
		return err
	}
	if l.upper, err = openTree(unix.AT_FDCWD, l.dir+"/upper"); err == nil && l.GitDir != "" {
		err = l.upper.graft(unix.AT_FDCWD, l.upperPath(".git"))
	}
	if err != nil {
		return err
	}
	l.restoreModes()
	if os.Geteuid() != 0 {
		l.upper.unlock, l.upper.unlocked = l.makeReadable, map[uint64]uint32{}
	}
	return nil
}

// makeReadable lets the owner read a file of the layer until restoreModes, even across a kill.
func (l *Layer) makeReadable(name string, fd int, s *unix.Stat_t) error {
	log, err := os.OpenFile(l.dir+"/modes", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = log.Write(appendPair(nil, name, strconv.FormatUint(uint64(s.Mode), 8)))
	if err = cmp.Or(err, log.Close()); err != nil {
		return err
	}
	l.upper.unlocked[s.Ino] = s.Mode
	return chmodHeld(fd, s.Mode|0o500)
}

func (l *Layer) restoreModes() {
	log, err := os.ReadFile(l.dir + "/modes")
	if err != nil {
		return
	}
	l.upper.unlock = nil
	fields := strings.Split(string(log), "\x00")
	for i := (len(fields)-1)&^1 - 2; i >= 0; i -= 2 {
		if mode, err := strconv.ParseUint(fields[i+1], 8, 32); err == nil {
			_ = l.upper.chmod(fields[i], uint32(mode)) // it fails only beneath what has been restored already
		}
	}
	os.Remove(l.dir + "/modes")
}

// Check returns an error that matches [ErrIncomplete], if the layer may be.
func (l *Layer) Check() error {
	if l.phase == "" && flush.Lost(l.dir) {
		return fmt.Errorf("the overlay %q: %w", l.name, ErrIncomplete)
	}
	return nil
}

// Accept takes the layer for complete from now on.
func (l *Layer) Accept() error { return flush.Accept(l.dir) }

// Flush puts the layer on its disk, if its last run did not.
func (l *Layer) Flush() error {
	if l.live {
		return nil
	}
	return flush.Layer(l.dir)
}

// Open opens a layer that exists.
func Open(name string) (*Layer, error) {
	dir, err := locate(name)
	if err != nil {
		return nil, err
	}
	return openAt(name, dir)
}

func openAt(name, dir string) (*Layer, error) {
	l, err := acquire(name, dir)
	if err != nil {
		return nil, err
	}
	if err = l.load(); err == nil {
		err = l.openRoots()
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Close lets others use the layer.
func (l *Layer) Close() {
	l.closeRoots()
	l.closeBase()
	Unlock(l.lock)
	Unlock(l.review)
}

func (l *Layer) closeRoots() {
	if l.upper != nil {
		l.restoreModes()
	}
	l.upper.close()
	l.lower.close()
	l.upper, l.lower = nil, nil
}

// Unlock closes a lock, if there is one. That alone would leave it with a child
// that another goroutine has forked and that has yet to exec.
func Unlock(lock *os.File) {
	if lock != nil {
		_ = unix.Flock(int(lock.Fd()), unix.LOCK_UN)
		lock.Close()
	}
}

// Enter makes a layer ready to be mounted on workspace, creating it if need be.
// The lock is a shared one, so that whoever mounts it can take another before this
// is unlocked. protected adds to the patterns that Apply refuses.
// gitDir, unless it is "", is a repository outside the workspace to be covered too; see [GitLayer].
func Enter(name, workspace, gitDir string, protected []string) (dir string, lock *os.File, err error) {
	if dir, err = locate(name); err != nil {
		return "", nil, err
	}
	if err = os.MkdirAll(dir, 0o700); err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", nil, fmt.Errorf("cannot make the overlay: %w", err)
	}
	if strings.HasPrefix(dir, workspace+"/") {
		os.Remove(dir)
		return "", nil, fmt.Errorf("an overlay cannot cover %q, because it is kept in there; set XDG_STATE_HOME to a directory outside", workspace)
	}
	l, err := acquire(name, dir)
	if err != nil {
		return "", nil, err
	}
	defer l.Close()
	if l.live {
		return "", nil, inUse(name)
	}
	if err := l.prepare(workspace, gitDir, protected); err != nil {
		return "", nil, err
	}
	l.closeRoots()
	if err := unix.Flock(int(l.lock.Fd()), unix.LOCK_SH|unix.LOCK_NB); err != nil {
		return "", nil, &os.PathError{Op: "lock", Path: l.lock.Name(), Err: err}
	}
	lock, l.lock = l.lock, nil
	return dir, lock, nil
}

// GitLayer returns the directory with the upper and work of the repository that the layer in dir covers.
func GitLayer(dir string) string { return dir + "/" + gitLayer }

// makeUpper makes the directory that takes the changes to another.
func makeUpper(upper, lower string) error {
	info, err := os.Stat(lower)
	if err != nil {
		return err
	}
	if err := cmp.Or(os.MkdirAll(upper, 0o700), os.Chmod(upper, info.Mode()|0o700)); err != nil {
		return err
	}
	if s, ok := info.Sys().(*syscall.Stat_t); ok {
		_ = os.Chown(upper, int(s.Uid), int(s.Gid)) // only root can, and only root needs to
	}
	return nil
}

func (l *Layer) prepare(workspace, gitDir string, protected []string) error {
	switch err := l.load(); {
	case errors.Is(err, fs.ErrNotExist):
		l.record = record{Workspace: text(workspace)}
		if err := makeUpper(l.dir+"/upper", workspace); err != nil {
			return err
		}
	case err != nil:
		return err
	case string(l.Workspace) != workspace:
		return fmt.Errorf("the overlay %q covers %q, and cannot cover %q too", l.name, l.Workspace, workspace)
	case l.Applying, l.phase != "":
		return fmt.Errorf("the overlay %q is partly applied; finish with: contain apply %[1]s", l.name)
	}
	known, knownGit := len(l.Protected), l.GitDir
	if gitDir != "" {
		if l.GitDir = text(gitDir); knownGit != "" && knownGit != l.GitDir {
			return fmt.Errorf("the overlay %q covers the repository %q, and cannot cover %q too", l.name, knownGit, gitDir)
		}
		dir := GitLayer(l.dir)
		if err := cmp.Or(makeUpper(dir+"/upper", gitDir), removeAll(dir, "work"), os.Mkdir(dir+"/work", 0o700)); err != nil {
			return err
		}
	}
	for _, pattern := range protected {
		l.Protected = append(l.Protected, text(pattern))
	}
	slices.Sort(l.Protected)
	l.Protected = slices.Compact(l.Protected)
	// The kernel leaves a mark in work, and would refuse to mount over it.
	if err := cmp.Or(removeAll(l.dir, "work"), os.Mkdir(l.dir+"/work", 0o700), removeAll(l.dir, wire.LayerSocket), l.openRoots()); err != nil {
		return err
	}
	if err := flush.Begin(l.dir); err != nil {
		return err
	}
	if err := l.rebase(); err != nil || l.Version == version && len(l.Protected) == known && l.GitDir == knownGit {
		return err
	}
	return l.save()
}

// Discard removes a layer, even one that cannot be read. It first rolls back an interrupted [Layer.Apply].
func Discard(name string) error {
	dir, err := locate(name)
	if err != nil {
		return err
	}
	l, err := acquire(name, dir)
	if err != nil {
		return err
	}
	defer l.Close()
	if l.live {
		return inUse(name)
	}
	if err := l.loadJournal(); err == nil && l.phase == "" {
		return l.remove()
	}
	if err = l.load(); err == nil {
		err = l.openRoots()
	}
	if err != nil {
		return fmt.Errorf("cannot roll back an interrupted apply: %w; to drop the overlay all the same, remove %q", err, dir)
	}
	return l.abandon()
}

// remove takes the name away first, so that half a layer is never taken for a whole.
func (l *Layer) remove() error {
	store, trash := filepath.Dir(l.dir), ".discarded-"+l.name
	if err := removeAll(store, trash); err != nil {
		return err
	}
	if err := os.Rename(l.dir, store+"/"+trash); err != nil {
		return err
	}
	l.upper.close()
	l.upper = nil
	return removeAll(store, trash)
}

func removeAll(dir, name string) error {
	t, err := openTree(unix.AT_FDCWD, dir+"/.")
	if err != nil {
		return err
	}
	defer t.close()
	return t.removeAll(name)
}
