package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sandbox/profile"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/report"
)

// For returns the settings that a use can honour.
func For(use Use) []*Setting {
	return slices.DeleteFunc(Table(), func(s *Setting) bool { return s.For&use == 0 })
}

// A Value is one value for one setting, as a flag would spell it.
type Value struct {
	*Setting
	Text string
	// place, if not nil, says where in a file it stands.
	place func() string
}

// A Workload is a Cmd that settings have filled in, with those settings that have no field there.
type Workload struct {
	*contain.Cmd
	User               string
	JSON, Stats, Quiet bool
	MaxOutput          int64
	StateDir, Ledger   string
	WrapUp             time.Duration

	given     map[string]bool
	limits    namedLimits
	policy    string
	private   bool
	shared    []string
	sandboxed bool
	box       contain.Sandbox
}

// Given reports whether a flag or a key has set the setting with that name.
func (w *Workload) Given(name string) bool { return w.given[name] }

// SetCommand names the program and its arguments. In a job, the program is looked for there.
func (w *Workload) SetCommand(args []string) error {
	switch commandless := w.Empty || w.Adopt != 0; {
	case commandless && len(args) > 0:
		return errors.New("--empty and --adopt take no command; run one with contain exec")
	case commandless:
		return nil
	case len(args) == 0:
		return ErrNoCommand
	}
	if w.Path, w.Args = args[0], args; w.Job != "" {
		return nil
	}
	return findProgram(w.Cmd)
}

// ErrNoCommand is the error of SetCommand for a workload that needs one.
var ErrNoCommand = errors.New("no command was given")

// Apply fills in cmd from the policy that flags name, if they name one, and then from the flags themselves.
func Apply(cmd *contain.Cmd, use Use, flags []Value) (*Workload, error) {
	values, err := withPolicy(use, flags)
	if err != nil {
		return nil, err
	}
	w := &Workload{Cmd: cmd, given: map[string]bool{}}
	w.unshare()
	for _, v := range values {
		if err := v.set(w, v.Text); err != nil && v.place != nil {
			return nil, fmt.Errorf("%s: %s = %.200q: %w", v.place(), v.Name, v.Text, err)
		} else if err != nil {
			return nil, fmt.Errorf("--%s %q: %w", v.Name, v.Text, err)
		}
		w.given[v.Name] = true
	}
	if use&(Run|Start|MCP) != 0 { // a command in a job has the job's, and a CI job could set the variables
		err = w.takeDefaults(use)
	}
	if cmd.Ready != nil && w.given["ready-notify"] && cmd.Ready.Timeout == 0 && !awaits(cmd.Ready) {
		cmd.Ready = nil
	}
	if w.given["idle-timeout"] && w.IdleTimeout == 0 { // which turns the rest off
		w.IdleOn = 0
	}
	if err := cmp.Or(err, w.settlePrivate(), w.settleSandbox(use, values), w.settleLimits()); err != nil {
		return nil, err
	}
	if w.User != "" && use != CI { // there it depends on the runner
		err = cmd.SetUser(w.User)
	}
	return w, err
}

// unshare copies what settings add to, since other commands may have it too.
func (w *Workload) unshare() {
	w.Variables.Set, w.Variables.Unset = slices.Clip(w.Variables.Set), slices.Clip(w.Variables.Unset)
	if w.Ready != nil {
		w.Ready = new(*w.Ready)
		w.Ready.Ports = slices.Clip(w.Ready.Ports)
	}
	if w.Sandbox != nil {
		w.box, w.sandboxed = *w.Sandbox, true
		for _, field := range reflect.ValueOf(&w.box).Elem().Fields() {
			if field.Kind() == reflect.Slice {
				field.SetCap(field.Len())
			}
		}
	}
}

// withPolicy puts the values of a policy before those of the flags, less those that the flags override.
func withPolicy(use Use, flags []Value) ([]Value, error) {
	textsOf := func(name string) (texts []string) {
		for _, v := range flags {
			if v.Name == name {
				texts = append(texts, v.Text)
			}
		}
		return texts
	}
	files := textsOf("policy")
	if len(files) > 1 {
		return nil, fmt.Errorf("--policy was given %d times, and a command takes one", len(files))
	} else if len(files) == 0 {
		return flags, nil
	}
	if _, err := ParsePath(files[0]); err != nil {
		return nil, fmt.Errorf("--policy %q: %w", files[0], err)
	}
	values, err := readPolicy(files[0], use)
	removed := config.Variables{Unset: textsOf("unset-env")}
	values = slices.DeleteFunc(values, func(v Value) bool {
		variable, _, _ := strings.Cut(v.Text, "=")
		return (v.Name == "env" && removed.Unsets(variable)) || (!v.Repeats && len(textsOf(v.Name)) > 0)
	})
	return append(values, flags...), err
}

// takeDefaults reads the variables that stand in for flags.
func (w *Workload) takeDefaults(use Use) error {
	for _, s := range For(use) {
		// A default parent does not stand in the way of a back end that has no use for one.
		moot := s.Field == "CgroupParent" && w.Backend != "" && w.Backend != report.Cgroup
		if text := os.Getenv(s.Variable); text != "" && !moot && !w.given[s.Name] {
			if err := s.set(w, text); err != nil {
				return fmt.Errorf("%s=%q: %w", s.Variable, text, err)
			}
		}
	}
	return nil
}

func (w *Workload) ready() *contain.Readiness {
	w.Ready = cmp.Or(w.Ready, &contain.Readiness{})
	return w.Ready
}

func awaits(r *contain.Readiness) bool {
	return len(r.Ports) > 0 || r.HTTP != "" || r.Log != nil || r.Notify || r.Command != ""
}

// settlePrivate makes the Cmd private, if that is asked for. The published ports are then not a sandbox's.
func (w *Workload) settlePrivate() error {
	if !w.private && (w.Private == nil || w.given["private"]) {
		if w.Private = nil; len(w.shared) > 0 {
			return errors.New("--share has no effect without --private")
		}
		return nil
	}
	p := *cmp.Or(w.Private, &contain.Private{}) // which other commands may have too
	p.Publish, p.Share = slices.Concat(p.Publish, w.box.Publish), slices.Concat(p.Share, w.shared)
	w.Private = &p
	return nil
}

// settleSandbox gives the Cmd its sandbox, if any setting has asked for one.
func (w *Workload) settleSandbox(use Use, values []Value) error {
	if use == MCP && !w.sandboxed {
		w.box.Profile = cmp.Or(w.box.Profile, profile.Dev)
	}
	if !w.sandboxed && w.box.Profile == "" && (w.policy == "" || w.given["sandbox"]) {
		moot := func(v Value) bool { return v.Sandboxed && (v.Name != "publish" || w.Private == nil) }
		if i := slices.IndexFunc(values, moot); i >= 0 && values[i].Name == "publish" {
			return errors.New("--publish has no effect without --sandbox or --private")
		} else if i >= 0 {
			return fmt.Errorf("--%s has no effect without --sandbox", values[i].Name)
		}
		return nil
	}
	// A workload must not rewrite the rules of the next.
	if info, err := os.Stat(w.policy); err == nil && info.Mode().IsRegular() {
		w.box.DenyWrite = append(w.box.DenyWrite, glob.Quote(w.policy))
	}
	if w.Sandbox = &w.box; w.given["chdir"] { // the workspace stays the caller's directory, so --chdir opens nothing
		w.box.Workspace = cmp.Or(w.box.Workspace, ".")
	}
	return nil
}

// keepDescriptor passes an inherited descriptor on under its own number.
func (w *Workload) keepDescriptor(text string) error {
	const first = 3
	fd, err := strconv.Atoi(text)
	if err != nil || fd < first {
		return fmt.Errorf("want the number of a file descriptor from %d up; 0, 1 and 2 are always passed", first)
	}
	files := w.ExtraFiles
	if fd-first < len(files) && files[fd-first] != nil {
		return nil
	}
	file, err := parseDescriptor(text)
	if err != nil {
		return err
	}
	files = append(files, make([]*os.File, max(fd-first+1-len(files), 0))...)
	files[fd-first], w.ExtraFiles = file, files
	return nil
}

func (w *Workload) waive(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		w.box.Waive = append(w.box.Waive, strings.TrimSpace(name))
	}
	return nil
}

// namedLimits are the limits that have settings of their own, and the file of any others. Zero is not given.
type namedLimits struct {
	memory, cpuQuota, pids int64
	file                   string
}

// settleLimits has those settings replace every way in which the file could say otherwise.
func (w *Workload) settleLimits() (err error) {
	given := w.limits
	if given.file != "" {
		if w.Resources, err = readResources(given.file); err != nil {
			return fmt.Errorf("--resources: %w", err)
		}
	}
	if given.memory == 0 && given.cpuQuota == 0 && given.pids == 0 {
		return nil
	}
	r := *cmp.Or(w.Resources, &specs.LinuxResources{}) // which other commands may share
	w.Resources, r.Unified = &r, maps.Clone(r.Unified)
	if given.memory != 0 {
		r.Memory = new(*cmp.Or(r.Memory, &specs.LinuxMemory{}))
		r.Memory.Limit, r.Memory.Swap = &given.memory, nil
		delete(r.Unified, "memory.max")
		delete(r.Unified, "memory.swap.max")
	}
	if given.cpuQuota != 0 {
		r.CPU = new(*cmp.Or(r.CPU, &specs.LinuxCPU{}))
		r.CPU.Quota, r.CPU.Period = &given.cpuQuota, new(uint64(cpuPeriod))
		delete(r.Unified, "cpu.max")
	}
	if given.pids != 0 {
		r.Pids = &specs.LinuxPids{Limit: &given.pids}
		delete(r.Unified, "pids.max")
	}
	return nil
}

func (w *Workload) service() *contain.Service {
	w.Service = cmp.Or(w.Service, &contain.Service{})
	return w.Service
}
