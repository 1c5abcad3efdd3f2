package flush

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/layer/original"
	"github.com/contain/contain/internal/wire"
)

const marker = "/unflushed"

// fewFiles is how many files are flushed one by one, which does not wait for all else on the file system.
const fewFiles = 64

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}

// Begin records that the layer in dir is about to be written. The caller has its lock.
func Begin(dir string) error {
	if _, err := os.Lstat(dir + marker); err == nil { // what was lost stays lost
		return nil
	}
	return Accept(dir)
}

// Accept takes the layer in dir for whole, though not for flushed. The caller has its lock.
func Accept(dir string) error {
	draft := dir + marker + ".new"
	if err := os.WriteFile(draft, []byte(bootID()), 0o600); err != nil {
		return err
	}
	// If only its name reaches the disk, it still names no later boot.
	return cmp.Or(os.Rename(draft, dir+marker), File(dir))
}

// Lost reports whether the machine has stopped while the layer in dir was not flushed.
func Lost(dir string) bool {
	boot, err := os.ReadFile(dir + marker)
	return !errors.Is(err, fs.ErrNotExist) && string(boot) != bootID()
}

// Layer flushes the layer in dir, if it needs that. The caller has its lock.
func Layer(dir string) error {
	if _, err := os.Lstat(dir + marker); err != nil || Lost(dir) {
		return nil //nolint:nilerr // there is nothing to flush
	}
	budget := fewFiles
	_, noGit := os.Lstat(dir + "/git")
	if !each(dir+"/upper", &budget) || noGit == nil && !each(dir+"/git/upper", &budget) || cmp.Or(File(dir+"/base"), File(dir+"/..")) != nil {
		file, err := os.Open(dir)
		if err != nil {
			return err
		}
		if err := cmp.Or(os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd()))), file.Close()); err != nil {
			return err
		}
	}
	return cmp.Or(os.Remove(dir+marker), File(dir))
}

// each flushes a directory and its files, and reports whether it could within the budget.
func each(dir string, budget *int) bool {
	entries, err := os.ReadDir(dir)
	if *budget -= len(entries); err != nil || *budget < 0 {
		return false
	}
	failed := slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		name := dir + "/" + e.Name()
		return e.IsDir() && !each(name, budget) || e.Type().IsRegular() && File(name) != nil
	})
	return !failed && File(dir) == nil
}

// File flushes one file or directory.
func File(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	return cmp.Or(file.Sync(), file.Close())
}

// After flushes the layer of a workload that has ended, if it had one, and keeps the originals of what it changed.
// If another run has the layer by then, it is left to that one.
func After(plan *wire.Plan) error {
	dir := plan.Layer().Source
	if dir == "" {
		return nil
	}
	lock, err := os.Open(dir + "/lock")
	if err != nil {
		return nil //nolint:nilerr // it has been discarded
	}
	defer lock.Close()
	// After a brief run, the host may not yet have let go.
	for deadline := time.Now().Add(time.Second); unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return nil
		}
	}
	defer unix.Flock(int(lock.Fd()), unix.LOCK_UN) //nolint:errcheck // closing would not do, beside a fork
	defer original.Save(dir, plan.Layer().Target)  // last, since these need not be flushed
	if err := Layer(dir); err != nil {
		return fmt.Errorf("flush the overlay: %w", err)
	}
	return nil
}
