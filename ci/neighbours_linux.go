package ci

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/backend/linux"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/report"
)

// This file is about what could pass from one job to another: daemons, files and processes.

// tempDirs are those that the jobs of a machine share, unless they are private.
var tempDirs = []string{"/tmp", "/var/tmp", "/dev/shm"}

// separateDaemons has build tools look for their daemons where no other job does. A job that
// used another's would fail when that job ended. It returns the variables that it has set.
func (job *jobState) separateDaemons(c *contain.Cmd) (set []string, err error) {
	dir, env := "/tmp/contain-daemons-"+registry.NewID(), c.Environ()
	options := "GRADLE_OPTS"
	if os.Getenv("CUSTOM_ENV_"+options) != "" { // GitLab's scripts will replace it, and Gradle reads this too
		options = "JAVA_OPTS"
	}
	set = []string{options + "=" + strings.TrimSpace(valueOf(env, options)+" -Dorg.gradle.daemon.registry.base="+dir+"/gradle")}
	defaults := []string{"MVND_DAEMON_STORAGE=" + dir + "/mvnd", "MSBUILDDISABLENODEREUSE=1"}
	if !job.Isolated { // in a /tmp of its own, the tools make the directory
		if err := os.Mkdir(dir, 0o700); err != nil {
			return nil, err
		}
		if job.Daemons = dir; job.User != os.Geteuid() {
			err = os.Lchown(dir, job.User, -1)
		}
		if valueOf(env, "SCCACHE_SERVER_PORT") == "" {
			defaults = append(defaults, "SCCACHE_SERVER_UDS="+dir+"/sccache")
		}
	}
	for _, entry := range defaults {
		if name, _, _ := strings.Cut(entry, "="); valueOf(env, name) == "" {
			set = append(set, entry)
		}
	}
	if c.Env = append(c.Env, set...); !slices.Contains(c.Environ(), set[0]) { // the operator's flags have undone it
		c.Variables.Set = append(c.Variables.Set, set...)
	}
	return set, err
}

func valueOf(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// share lets a private job see paths that its runner has in the machine's temporary
// directories. For one that is yet to be made, it shares the nearest directory above.
func share(c *contain.Cmd, paths ...string) {
	for _, path := range paths {
		if c.Private == nil || !filepath.IsAbs(path) {
			continue
		}
		for path = filepath.Clean(path); path != "/"; path = filepath.Dir(path) {
			if resolved, err := filepath.EvalSymlinks(path); err == nil {
				if !slices.Contains(tempDirs, resolved) {
					c.Private.Share = append(c.Private.Share, path)
				}
				break
			}
		}
	}
}

// escapees returns a line that names those of processes that a login has taken out
// of the job, and that this user cannot end. It is nil if there is none.
func escapees(processes []report.Process) []Line {
	gone := slices.DeleteFunc(slices.Clone(processes), func(p report.Process) bool {
		return p.PID <= 1 || !linux.InOtherSession(p.PID) || !errors.Is(unix.Kill(p.PID, 0), unix.EPERM)
	})
	if len(gone) == 0 {
		return nil
	}
	return escaped([]Line{{Error, outcome.Processes(len(gone), "") + " left the job through su or sudo, and only root could end that: " + printable.List(gone, len(gone))}})
}

// findRemnants lists what user made between two times, and is still there, the largest first.
func findRemnants(user int, from, to time.Time) (found []Remnant) {
	const clockLag = 10 * time.Millisecond // of a file's times
	runners := []string{"contain-", "custom-executor", "buildkite-", "job-env-"}
	for _, dir := range tempDirs {
		entries, _ := os.ReadDir(dir) // a machine may lack it
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			var stat unix.Statx_t
			if slices.ContainsFunc(runners, func(prefix string) bool { return strings.HasPrefix(entry.Name(), prefix) }) ||
				unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat) != nil {
				continue
			}
			if stat.Mask&unix.STATX_BTIME == 0 {
				stat.Btime = stat.Ctime
			}
			if made := time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)); int(stat.Uid) == user && made.After(from.Add(-clockLag)) && !made.After(to) {
				found = append(found, Remnant{path, sizeOf(path)})
			}
		}
	}
	for file, kind := range map[string]string{"shm": "segment", "sem": "semaphore set", "msg": "message queue"} {
		table, _ := os.ReadFile("/proc/sysvipc/" + file) // a kernel may lack it
		header, rows, _ := strings.Cut(string(table), "\n")
		columns := strings.Fields(header)
		for row := range strings.Lines(rows) {
			fields, object := strings.Fields(row), map[string]int64{}
			for i := range min(len(fields), len(columns)) {
				object[columns[i]], _ = strconv.ParseInt(fields[i], 10, 64)
			}
			if made := object["ctime"]; int(object["cuid"]) == user && made >= from.Add(-clockLag).Unix() && made <= to.Unix() {
				found = append(found, Remnant{"System V " + kind + " " + fields[1], object["size"] + object["cbytes"]})
			}
		}
	}
	slices.SortFunc(found, func(a, b Remnant) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name)) })
	return found
}

// sizeOf adds up the files at and beneath path that can be read.
func sizeOf(path string) (bytes int64) {
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}

// addRemnants returns the line about them for the job's log.
func (e *LedgerEntry) addRemnants(found []Remnant) []Line {
	const maxNamed = 5
	if len(found) == 0 {
		return nil
	}
	e.LeftBehind, e.LeftBehindCount = found[:min(len(found), report.MaxListed)], len(found)
	var names []string
	for i, r := range found {
		if e.LeftBehindBytes += r.Bytes; i < maxNamed {
			names = append(names, r.Name+" ("+printable.ShortSize(uint64(r.Bytes))+")")
		}
	}
	if len(found) > maxNamed {
		names = append(names, fmt.Sprintf("and %d more", len(found)-maxNamed))
	}
	who := "the job"
	if e.Overlapped {
		who = "this job, or one that ran beside it,"
	}
	return escaped([]Line{{Plain, who + " left behind " + printable.ShortSize(uint64(e.LeftBehindBytes)) + ": " + strings.Join(names, ", ")}})
}
