package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/report"
)

const minLogLimit = 1 << 10

// Validate refuses a Config that is malformed, contradicts itself, has a setting that could
// have no effect, or needs another operating system. What one machine lacks is for planning to find.
func (c *Config) Validate() error {
	return cmp.Or(
		c.checkValues(), c.Variables.check(), c.checkEffects(), c.checkSystem(),
		c.checkCommandless(), c.checkJob(), c.checkDetached(), c.checkService(), c.checkReadiness(), c.checkSandbox(), c.checkPrivate(), c.checkLeaseFile(),
	)
}

func (c *Config) checkValues() error {
	switch e := c.Ending; {
	case c.Timeout < 0 || c.Idle.Timeout < 0 || e.BeforeStop < 0 || e.WrapUp < 0:
		return errors.New("a timeout cannot be negative")
	case c.CPUTime < 0:
		return errors.New("CPUTime is negative")
	case e.StopSignal < 1 || e.StopSignal > signals.Last:
		return errors.New("StopSignal is no signal of this system")
	case e.StopTarget < StopAll || e.StopTarget > StopOthers:
		return fmt.Errorf("unknown StopTarget %d", e.StopTarget)
	case e.Leftovers < Kill || e.Leftovers > Keep:
		return fmt.Errorf("unknown Leftovers policy %d", e.Leftovers)
	case c.Idle.On&^(Output|CPU|IO) != 0:
		return fmt.Errorf("unknown IdleOn %#x", c.Idle.On)
	case c.LeasePID < 0:
		return fmt.Errorf("lease on process %d: no such process", c.LeasePID)
	case c.LogLimit != 0 && c.LogLimit < minLogLimit:
		return fmt.Errorf("a log limit of %d bytes is below the least, %d", c.LogLimit, minLogLimit)
	case c.Wrapper && c.Pooled:
		return errors.New("a Wrapper runs one command, and has no use for a Pool")
	case e.StopTarget == StopOthers && c.Adopt == 0:
		return errors.New("only a leader that was adopted can be spared the stop signal")
	}
	for _, name := range c.TempDirEnv {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return fmt.Errorf("TempDirEnv: %q is not the name of a variable", name)
		}
	}
	return nil
}

// check never quotes what follows an equals sign, which may be a secret.
func (v Variables) check() error {
	for _, entry := range v.Set {
		switch name, _, assigned := strings.Cut(entry, "="); {
		case name == "":
			return fmt.Errorf("%s: want NAME or NAME=VALUE, and the name is empty", Name("Variables.Set"))
		case !assigned && strings.ContainsAny(name, "*?["):
			return fmt.Errorf("%s: want NAME or NAME=VALUE, and a name cannot be a pattern", Name("Variables.Set"))
		}
	}
	for _, pattern := range v.Unset {
		if name, _, assigned := strings.Cut(pattern, "="); assigned {
			return fmt.Errorf("%s %q: want a name or a pattern, with no value", Name("Variables.Unset"), name+"=...")
		}
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return fmt.Errorf("%s %q: want a name, or a pattern such as 'AWS_*'", Name("Variables.Unset"), pattern)
		}
	}
	return nil
}

// checkEffects refuses a setting that needs another.
func (c *Config) checkEffects() error {
	for _, rule := range []struct {
		setting, needs string
		broken         bool
	}{
		{"IdleOn", "IdleTimeout", c.Idle.On != 0 && c.Idle.Timeout == 0},
		{"KeepInputOpen", "PTY", c.KeepInputOpen && !c.PTY},
		{"LogLimit", "Detach", c.LogLimit != 0 && !c.Detach},
		{"BeforeStopTimeout", "BeforeStop", c.Ending.BeforeStop != 0 && c.BeforeStop == ""},
	} {
		if rule.broken {
			return fmt.Errorf("%s has no effect without %s", Name(rule.setting), Name(rule.needs))
		}
	}
	timed := c.Timeout > 0 || c.Idle.Timeout > 0 || c.CPUTime > 0 || (c.Ready != nil && c.Ready.Timeout > 0)
	switch _, memory, tasks := SplitLimits(c.Resources); {
	case c.BeforeStop != "" && !timed:
		return errors.New("a command before the stop runs only after a timeout, and none is set")
	case c.SampledLimits && memory == 0 && tasks == 0:
		return errors.New("sampled limits have no effect without a limit on memory or processes")
	}
	return nil
}

// checkSystem refuses what this operating system, or the back end that was named, has no means for.
func (c *Config) checkSystem() error {
	const notLinux, windows = runtime.GOOS != "linux", runtime.GOOS == "windows"
	var lack string
	switch pgroup := c.Backend == report.Pgroup; {
	case notLinux && c.Commandless():
		lack = c.commandlessKind() + " needs Linux"
	case notLinux && c.Ending.CI:
		lack = "a CI job needs Linux"
	case notLinux && c.Isolated():
		lack = "a sandbox or PID namespace needs Linux"
	case windows && c.BeforeStop != "":
		lack = "a command before the stop needs a Unix system"
	case windows && c.Ready != nil && c.Ready.Command != "":
		lack = "a readiness command needs a Unix system"
	case pgroup && c.Empty:
		lack = "the pgroup back end cannot hold an empty workload"
	case pgroup && c.Isolated():
		lack = "the pgroup back end cannot hold a sandbox or a PID namespace"
	default:
		return nil
	}
	return fmt.Errorf("%s: %w", lack, errors.ErrUnsupported)
}

func (c *Config) commandlessKind() string {
	if c.Adopt != 0 {
		return "a workload that adopts a process"
	}
	return "an empty workload"
}

// checkCommandless checks a workload that is empty, or adopts its leader.
func (c *Config) checkCommandless() error {
	switch what, e := c.commandlessKind(), c.Ending; {
	case !c.Commandless():
	case c.Job != nil:
		return errors.New("a command in a job cannot be a job itself")
	case c.Empty && c.Adopt != 0:
		return errors.New("a workload cannot both be empty and adopt a process")
	case c.Path != "" || len(c.Args) > 0:
		return fmt.Errorf("%s has no command", what)
	case c.Name == "":
		return fmt.Errorf("%s needs a name", what)
	case c.Streams.any() || c.PTY || len(c.ExtraFiles) > 0 || c.SHA256 != nil || c.Ready != nil:
		return fmt.Errorf("%s has no streams, terminal, checksum or readiness", what)
	case c.Empty && (e.Leftovers != Kill || (e.Linger != DefaultLinger && e.Linger != 0)):
		return fmt.Errorf("%s has no command that could leave anything behind", what)
	case c.Empty:
	case c.Adopt <= 1 || (c.Adopt == os.Getpid() && !c.Detach):
		return fmt.Errorf("process %d cannot be adopted", c.Adopt)
	case c.Isolated():
		return errors.New("a process that is already running cannot be given a sandbox or a PID namespace")
	case c.User != "" || c.Sys != nil && !reflect.ValueOf(*c.Sys).IsZero():
		return errors.New("a process that is already running cannot be given a user, or other attributes")
	case c.Idle.Counts(Output):
		return errors.New("the output of an adopted process cannot be watched for idleness")
	}
	return nil
}

// checkJob refuses what is the job's to say.
func (c *Config) checkJob() error {
	var own string
	switch {
	case c.Job == nil:
		return nil
	case c.Name != "" || c.Detach:
		own = "a name"
	case c.Isolated():
		own = "a sandbox or PID namespace"
	case c.Backend != "" || c.CgroupParent != "":
		own = "a back end or cgroup parent"
	case c.Supervisor != "" || c.Pooled:
		own = "a Supervisor or Pool"
	case c.SHA256 != nil:
		own = "a checksum"
	default:
		return nil
	}
	return fmt.Errorf("a command in a job cannot have %s of its own", own)
}

func (c *Config) checkDetached() error {
	switch {
	case c.Detach && c.Name == "":
		return errors.New("a detached workload needs a name")
	case c.Detach && c.Streams.any():
		return errors.New("a detached workload has a log, and no Stdin, Stdout or Stderr")
	}
	return nil
}

func (c *Config) checkReadiness() error {
	r := c.Ready
	switch {
	case r == nil:
		return nil
	case len(r.Ports) == 0 && r.HTTP == "" && r.Log == "" && !r.Notify && r.Command == "":
		return fmt.Errorf("%s has no effect without a condition: %s, %s, %s, %s or %s", Name("Ready.Timeout"),
			Name("Ready.Ports"), Name("Ready.HTTP"), Name("Ready.Log"), Name("Ready.Notify"), Name("Ready.Command"))
	case c.Ending.Leftovers == Keep && !c.Detach:
		return errors.New("readiness cannot be awaited of leftovers that are kept; use WaitLeftovers or Detach")
	case r.Command != "" && c.Sandbox != nil && c.Name == "":
		return errors.New("a readiness command runs inside the sandbox, which cannot be entered without a name; give it one")
	}
	if i := slices.IndexFunc(r.Ports, func(port int) bool { return port < 1 || port > 65535 }); i >= 0 {
		return fmt.Errorf("the readiness port %d is not from 1 to 65535", r.Ports[i])
	}
	return nil
}

func (c *Config) checkSandbox() error {
	switch s := c.Sandbox; {
	case s == nil:
	case s.TmpSize < 0:
		return errors.New("TmpSize is negative")
	case s.HostNetwork && s.Intercepts():
		return errors.New("secrets, rules for requests and the SSH agent need the sandbox's gateway; leave out " + Name("Sandbox.HostNetwork"))
	case s.HostNetwork && s.HasGateway():
		return errors.New("a sandbox on the machine's network reaches every host, and every port of it is open; " +
			"to allow only some hosts or publish only some ports, leave out " + Name("Sandbox.HostNetwork"))
	}
	return nil
}

func (c *Config) checkPrivate() error {
	switch name := Name("Private"); {
	case c.Private == nil:
		return nil
	case runtime.GOOS != "linux":
		return Unsupported(name + " needs Linux")
	case c.Backend == report.Pgroup:
		return Unsupported("the pgroup back end cannot hold a private workload")
	case c.Sandbox != nil:
		return errors.New("a sandbox has its own localhost and temporary files already; leave out " + name)
	case c.Adopt != 0:
		return errors.New("a process that is already running cannot be made private")
	case c.Job != nil:
		return errors.New("a command in a job shares what the job has; put " + name + " on the job")
	case c.Ready != nil && c.Ready.Command != "" && c.Name == "":
		return errors.New("a readiness command runs inside the private workload, which cannot be entered without a name; give it one")
	}
	return nil
}

func (c *Config) checkLeaseFile() error {
	if c.LeaseFile == nil {
		return nil
	}
	info, err := c.LeaseFile.Stat()
	if err != nil {
		return fmt.Errorf("lease on a descriptor: %w", err)
	}
	if info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return errors.New("lease on a descriptor: it is neither a pipe nor a socket")
	}
	return nil
}

// MemoryLimit is 0 if r sets none.
func MemoryLimit(r *specs.LinuxResources) uint64 {
	if r == nil || r.Memory == nil || r.Memory.Limit == nil {
		return 0
	}
	return uint64(max(*r.Memory.Limit, 0))
}

// SplitLimits takes out of r the limits that sampling can hold. The rest is nil if nothing is left.
func SplitLimits(r *specs.LinuxResources) (rest *specs.LinuxResources, memory, tasks uint64) {
	if r == nil {
		return nil, 0, 0
	}
	rest = new(*r)
	if m := r.Memory; m != nil && m.Limit != nil && *m.Limit > 0 && (m.Swap == nil || *m.Swap == *m.Limit) {
		memory, rest.Memory = uint64(*m.Limit), new(*m)
		if rest.Memory.Limit, rest.Memory.Swap = nil, nil; *rest.Memory == (specs.LinuxMemory{}) {
			rest.Memory = nil
		}
	}
	if r.Pids != nil && r.Pids.Limit != nil && *r.Pids.Limit >= 0 {
		tasks, rest.Pids = uint64(max(*r.Pids.Limit, 1)), nil
	}
	if len(rest.Unified) == 0 {
		rest.Unified = nil
	}
	if reflect.ValueOf(*rest).IsZero() {
		rest = nil
	}
	return rest, memory, tasks
}
