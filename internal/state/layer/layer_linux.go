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
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/state/scratch"
)

const version = 1

// IfNew begins a protected pattern that does not apply to a match that the workspace already has.
const IfNew = "new:"

// A record is layer.json.
type record struct {
	Version   int      `json:"version"`
	Workspace string   `json:"workspace"`
	Protected []string `json:"protected"` // absolute patterns
	Applying  bool     `json:"applying"`  // some of it may have been applied
}

// A Layer is an overlay that is not mounted, and that nothing else is using.
type Layer struct {
	record
	name, dir    string
	lock         *os.File
	upper, lower *os.Root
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

// acquire locks the layer in dir.
func acquire(name, dir string) (*Layer, error) {
	lock, err := os.OpenFile(dir+"/lock", os.O_RDONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missingError(name)
	} else if err != nil {
		return nil, err
	}
	err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	held, _ := lock.Stat()
	if named, _ := os.Stat(lock.Name()); errors.Is(err, unix.EWOULDBLOCK) || err == nil && !os.SameFile(held, named) {
		err = fmt.Errorf("the overlay %q is in use; wait for its command to end", name)
	}
	if err != nil {
		Unlock(lock)
		return nil, err
	}
	return &Layer{name: name, dir: dir, lock: lock}, nil
}

func (l *Layer) load() error {
	text, err := os.ReadFile(l.dir + "/layer.json")
	if errors.Is(err, fs.ErrNotExist) {
		return missingError(l.name)
	} else if err == nil {
		err = json.Unmarshal(text, &l.record)
	}
	if err == nil && l.Version != version {
		err = fmt.Errorf("it has version %d, and this program reads %d", l.Version, version)
	}
	if err != nil {
		return fmt.Errorf("the overlay %q: %w", l.name, err)
	}
	return nil
}

func (l *Layer) save() error {
	text, err := json.Marshal(l.record)
	return cmp.Or(err, l.write("layer.json", text))
}

func (l *Layer) write(name string, content []byte) error {
	if err := os.WriteFile(l.dir+"/draft", content, 0o600); err != nil {
		return err
	}
	return os.Rename(l.dir+"/draft", l.dir+"/"+name)
}

func (l *Layer) openRoots() (err error) {
	if resolved, err := filepath.EvalSymlinks(l.Workspace); err != nil || resolved != l.Workspace {
		return fmt.Errorf("the workspace of the overlay %q, %q, has been moved or removed", l.name, l.Workspace)
	}
	if l.lower, err = os.OpenRoot(l.Workspace); err == nil {
		l.upper, err = os.OpenRoot(l.dir + "/upper")
	}
	return err
}

// Open opens a layer that exists.
func Open(name string) (*Layer, error) {
	dir, err := locate(name)
	if err != nil {
		return nil, err
	}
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
	for _, root := range []*os.Root{l.upper, l.lower} {
		if root != nil {
			root.Close()
		}
	}
	Unlock(l.lock)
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
func Enter(name, workspace string, protected []string) (dir string, lock *os.File, err error) {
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
	if err := l.prepare(workspace, protected); err != nil {
		return "", nil, err
	}
	if err := unix.Flock(int(l.lock.Fd()), unix.LOCK_SH|unix.LOCK_NB); err != nil {
		return "", nil, &os.PathError{Op: "lock", Path: l.lock.Name(), Err: err}
	}
	lock, l.lock = l.lock, nil
	return dir, lock, nil
}

func (l *Layer) prepare(workspace string, protected []string) error {
	switch err := l.load(); {
	case errors.Is(err, fs.ErrNotExist):
		l.record = record{Version: version, Workspace: workspace}
		info, err := os.Stat(workspace)
		if err != nil {
			return err
		}
		if err := cmp.Or(os.MkdirAll(l.dir+"/upper", 0o700), os.Chmod(l.dir+"/upper", info.Mode()|0o700)); err != nil {
			return err
		}
		uid, gid := owner(info)
		_ = os.Chown(l.dir+"/upper", uid, gid) // only root can, and only root needs to
	case err != nil:
		return err
	case l.Workspace != workspace:
		return fmt.Errorf("the overlay %q covers %q, and cannot cover %q too", l.name, l.Workspace, workspace)
	case l.Applying:
		return fmt.Errorf("the overlay %q is partly applied; finish with: contain apply %[1]s", l.name)
	}
	l.Protected = slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.Protected, protected))))
	// The kernel leaves a mark in work, and would refuse to mount over it.
	if err := cmp.Or(scratch.Remove(l.dir+"/work"), os.Mkdir(l.dir+"/work", 0o700), l.openRoots()); err != nil {
		return err
	}
	if err := l.rebase(); err != nil {
		return err
	}
	return l.save()
}

// Discard removes a layer, even one that cannot be read.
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
	return l.remove()
}

// remove takes the name away first, so that half a layer is never taken for a whole.
func (l *Layer) remove() error {
	trash := filepath.Dir(l.dir) + "/.discarded-" + l.name
	if err := scratch.Remove(trash); err != nil {
		return err
	}
	if err := os.Rename(l.dir, trash); err != nil {
		return err
	}
	return scratch.Remove(trash)
}
