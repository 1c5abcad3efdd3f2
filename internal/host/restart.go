package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/host/ready"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/report"
)

// Recall returns the Config with which a named workload was started. Its Env is
// [Caller.Inherited], or nil once the workload has ended, since that is never stored.
func Recall(ctx context.Context, name string) (c *config.Config, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerPatience, registry.ErrSilent)
	defer cancel()
	err = registry.With(name, func(entry registry.Entry) error {
		stored, err := entry.Description()
		if errors.Is(err, fs.ErrNotExist) {
			return remedy.For(config.Unsupported("its record has no description, since it was not started detached, or an earlier release started it"),
				"stop it, and start it again")
		} else if err != nil {
			return err
		}
		if c, err = config.Restore(stored); err != nil {
			return err
		} else if c.Name != name {
			return errors.New("its description is another workload's")
		}
		response, err := entry.Call(ctx, registry.Environ)
		if !errors.Is(err, registry.ErrGone) {
			c.Env = config.Env{}
			for _, entry := range response.Environ {
				c.Env = append(c.Env, string(entry))
			}
			return err
		}
		// By now the number may be another process's.
		if record, _ := entry.Record(); c.LeasePID != 0 && (record.Rebooted() || record.Report != nil && record.Report.Reason == report.LeaseLost) {
			return fmt.Errorf("process %d, which had its lease, has ended", c.LeasePID)
		}
		return nil
	})
	return c, err
}

// Try finds out whether c could start, without running its command or taking anything that a
// workload of the same name may hold. It goes through a whole start, of a file that is no program.
func Try(ctx context.Context, c config.Config) error {
	if err := cmp.Or(c.Validate(), checkResultDirs(&c), checkWatched(c.Service), checkProbe(c.Ready)); err != nil {
		return ours(err)
	}
	if !c.Commandless() {
		if err := checkProgram(ctx, &c); err != nil {
			return err
		}
	}
	if runtime.GOOS == "windows" { // where little else can fail, and no file is sure to
		return nil
	}
	trial := config.Config{
		Path: os.DevNull, Args: []string{os.DevNull}, Dir: c.Dir, Env: c.Env, Sys: c.Sys, Supervisor: c.Supervisor,
		Ending: config.Ending{StopSignal: syscall.SIGKILL}, CPUTime: c.CPUTime, LeasePID: c.LeasePID, PIDNamespace: c.PIDNamespace,
		Backend: c.Backend, CgroupParent: c.CgroupParent, Resources: c.Resources, SampledLimits: c.SampledLimits,
	}
	if c.Private != nil {
		trial.Private = &config.Private{Share: c.Private.Share}
	}
	if c.Sandbox != nil {
		trial.Sandbox = new(*c.Sandbox)
		trial.Sandbox.Publish, trial.Sandbox.Overlay = nil, ""
	}
	s, _, err := Start(ctx, &trial, Caller{probe: true})
	if err == nil {
		s.Wait()
	} else if failed, ok := err.(*fs.PathError); !ok || failed.Op != "fork/exec" { //nolint:errorlint // a wrapped one is about the supervisor
		return err
	}
	return nil
}

// checkProbe finds out whether a request for readiness over https could be made.
func checkProbe(r *config.Readiness) (err error) {
	if r != nil && strings.HasPrefix(strings.ToLower(r.HTTP), "https:") {
		_, err = ready.TLS()
	}
	return err
}

func checkResultDirs(c *config.Config) error {
	for _, name := range []string{c.ReportPath, c.EventsPath, c.TimelinePath, c.SummaryPath} {
		if _, err := os.Stat(filepath.Dir(name)); name != "" && err != nil {
			return unwritable("result", name, err)
		}
	}
	return nil
}

// A Predecessor is a running workload that is about to be restarted from inside another.
// Were the new one to descend from its caller, it would become part of that other.
type Predecessor struct {
	keeper  *os.File // the connection to the one that its supervisor will start
	backend report.Backend
	cgroup  string
}

// FindPredecessor has the supervisor of the running workload with c's name start c's, once its own
// has ended. It returns nil if that is not needed or cannot be done, and the caller starts it then.
func FindPredecessor(ctx context.Context, c *config.Config) (p *Predecessor) {
	if !insideWorkload() {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerPatience, registry.ErrSilent)
	defer cancel()
	_ = registry.With(c.Name, func(entry registry.Entry) error {
		record, err := entry.Record()
		if err != nil {
			return err
		}
		conn, err := entry.Replace(ctx, cmp.Or(c.Supervisor, "/proc/"+strconv.Itoa(os.Getpid())+"/exe"))
		if err == nil {
			p = &Predecessor{conn, record.Backend, record.Cgroup}
		}
		return err
	})
	return p
}

// Close releases a predecessor that may be nil.
func (p *Predecessor) Close() {
	if p != nil {
		p.keeper.Close()
	}
}

// site returns the back end and the cgroup parent for its successor, unless that names its own.
func (p *Predecessor) site(c *config.Config) (report.Backend, string) {
	switch {
	case p == nil || c.CgroupParent != "" || (c.Backend != "" && c.Backend != p.backend):
		return c.Backend, c.CgroupParent
	case p.backend == report.Cgroup:
		return p.backend, path.Dir(p.cgroup)
	default:
		return p.backend, ""
	}
}
