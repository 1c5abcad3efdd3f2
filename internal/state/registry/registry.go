package registry

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	workloadsDir    = "workloads"
	descriptionsDir = "descriptions"
	lockFile        = "lock"
	recordFile      = "record"

	maxNameLength = 64
	idLength      = 12
	separator     = string(os.PathSeparator)
)

// ErrNameInUse is matched by the error of a claim to a live workload's name.
var ErrNameInUse error = nameInUse{}

type nameInUse struct{}

func (nameInUse) Error() string { return "a running workload has that name" }

// Unwrap gives an error number, which the lease can carry to the host.
func (nameInUse) Unwrap() error { return syscall.EEXIST }

// NewID returns an ID for an [Entry].
func NewID() string { return fmt.Sprintf("%016x", rand.Uint64())[:idLength] }

// CheckName returns an error unless name can be a workload's. Such a name is
// safe in a path, in a shell and on a terminal, and is not taken for a flag.
func CheckName(name string) error {
	foreign := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_-.", r)
	}
	if name == "" || len(name) > maxNameLength || strings.ContainsFunc(name, foreign) ||
		name[0] == '-' || strings.Trim(name, ".") != name {
		return fmt.Errorf("invalid name %q: use up to %d letters, digits, '_', '-' and '.', with no '-' first and no '.' first or last", name, maxNameLength)
	}
	return nil
}

// A Registry is an open state directory.
type Registry struct{ root *os.Root }

// Create opens the state directory at the clean, absolute path dir, making it
// if need be.
func Create(dir string) (*Registry, error) { return open(dir, true) }

// Open is [Create] for those who only look. The error matches [fs.ErrNotExist]
// if no workload was ever registered there.
func Open(dir string) (*Registry, error) { return open(dir, false) }

func open(dir string, create bool) (*Registry, error) {
	// The state directory may be one that serves other purposes too, so its mode
	// is left alone, and privacy comes from the directory within.
	state, err := openOwned(dir, create)
	if err != nil {
		return nil, err
	}
	state.Close()
	root, err := openOwned(dir+separator+workloadsDir, create)
	if err != nil {
		return nil, err
	}
	if err := makePrivate(root); err != nil {
		root.Close()
		return nil, fmt.Errorf("state directory: %w", err)
	}
	return &Registry{root}, nil
}

// openOwned opens a directory that is the user's own and is not a symbolic link.
func openOwned(dir string, create bool) (root *os.Root, err error) {
	named, err := os.Lstat(dir)
	if create && errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			named, err = os.Lstat(dir)
		}
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("state directory: %w", err)
	case named.Mode()&(fs.ModeSymlink|fs.ModeIrregular) != 0:
		return nil, fmt.Errorf("state directory %s is a symbolic link; set CONTAIN_STATE_DIR to a real directory", dir)
	case !named.IsDir():
		return nil, fmt.Errorf("state directory %s is not a directory", dir)
	case !owned(dir, named):
		return nil, fmt.Errorf("state directory %s belongs to another user; set CONTAIN_STATE_DIR to one of your own", dir)
	}
	if root, err = os.OpenRoot(dir); err != nil {
		return nil, fmt.Errorf("state directory: %w", err)
	}
	if opened, err := root.Stat("."); err != nil || !os.SameFile(named, opened) {
		root.Close()
		return nil, fmt.Errorf("state directory %s was replaced while it was being opened", dir)
	}
	return root, nil
}

// Close releases the registry. Its entries become unusable.
func (r *Registry) Close() error { return r.root.Close() }

// Entry names one run of a workload, which need not exist.
func (r *Registry) Entry(name, id string) Entry { return Entry{Name: name, ID: id, registry: r} }

// Entries lists the workloads, live or not, by name.
func (r *Registry) Entries() ([]Entry, error) { return r.entries("") }

// entries lists those with the wanted name, or with "" all.
func (r *Registry) entries(wanted string) ([]Entry, error) {
	dir, err := r.root.Open(".")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	files, err := dir.Readdirnames(-1)
	var entries []Entry
	for _, file := range files {
		id, name, _ := strings.Cut(file, ".")
		if (wanted == "" || name == wanted) && len(id) == idLength && strings.Trim(id, "0123456789abcdef") == "" && CheckName(name) == nil {
			entries = append(entries, r.Entry(name, id))
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

// Find returns the workload that has or last had name. The error matches
// [fs.ErrNotExist] if there is none.
func (r *Registry) Find(name string) (Entry, error) {
	if err := CheckName(name); err != nil {
		return Entry{}, err
	}
	entries, err := r.entries(name)
	if err != nil {
		return Entry{}, err
	}
	if len(entries) == 0 {
		return Entry{}, fs.ErrNotExist
	}
	// There are several only if an earlier one could not be removed.
	return entries[max(0, slices.IndexFunc(entries, Entry.Live))], nil
}

// exclusively calls change while no other process adds or removes an entry.
func (r *Registry) exclusively(change func() error) error {
	const patience = 30 * time.Second
	file, err := r.root.OpenFile(lockFile, os.O_RDWR|os.O_CREATE, 0o600)
	if errors.Is(err, fs.ErrNotExist) { // which is how macOS tells the loser of a race to create it
		file, err = r.root.OpenFile(lockFile, os.O_RDWR, 0)
	}
	if err != nil {
		return err
	}
	defer unlock(file)
	if err := lockWithin(file, patience); err != nil {
		return err
	}
	return change()
}

// lockWithin polls, because a wait for a lock cannot be given a deadline.
func lockWithin(file *os.File, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		if got, err := tryLock(file, true); got || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("another process has held %s for %v", file.Name(), patience)
		}
		time.Sleep(pause)
	}
}
