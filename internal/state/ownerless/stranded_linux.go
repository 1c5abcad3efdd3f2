package ownerless

import (
	"context"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/backend/linux"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/pidfd"
)

// Stranded stops this user's released workloads whose entries have been deleted
// from under their supervisors, so that no name leads to them. Unless top is empty,
// it keeps to those whose cgroup is beneath that. It returns their names.
func Stranded(ctx context.Context, top string, dryRun bool) (names []string, err error) {
	var stopping sync.WaitGroup
	for s := range procfs.All() {
		if !linux.StandsAlone(s) {
			continue
		}
		supervisor, err := pidfd.Open(s.PID)
		if err != nil {
			continue
		}
		name := strandedName(s.PID, top)
		if name != "" && s.Current() {
			names = append(names, name)
		}
		if name == "" || dryRun || !s.Current() {
			supervisor.Close()
			continue
		}
		stopping.Go(func() {
			defer supervisor.Close()
			if supervisor.Signal(unix.SIGTERM) == nil && supervisor.Signal(unix.SIGCONT) == nil {
				_ = supervisor.Wait(ctx) // which fails only with ctx
			}
		})
	}
	stopping.Wait()
	return names, ctx.Err()
}

// strandedName looks among a supervisor's descriptors for the lock of its entry, and for that of its cgroup.
func strandedName(pid int, top string) (name string) {
	dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
	var stat unix.Stat_t
	if unix.Stat(dir, &stat) != nil || int(stat.Uid) != os.Geteuid() {
		return ""
	}
	descriptors, _ := os.ReadDir(dir) // it may have gone
	inScope := top == ""
	for _, fd := range descriptors {
		target, _ := os.Readlink(dir + fd.Name())
		inScope = inScope || strings.HasPrefix(target, path.Clean(top)+"/")
		entry, deleted := strings.CutSuffix(target, "/lock (deleted)")
		if deleted && path.Base(path.Dir(entry)) == "workloads" && unix.Stat(dir+fd.Name(), &stat) == nil && stat.Nlink == 0 {
			_, name, _ = strings.Cut(path.Base(entry), ".")
		}
	}
	if !inScope {
		return ""
	}
	return name
}
