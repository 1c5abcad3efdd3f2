package named

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/reexec"
	"github.com/contain/contain/internal/registry"
	"github.com/contain/contain/report"
)

// trialRole is the calling program as a workload that does nothing: the one
// program that is sure to be installed.
const trialRole = "contain-trial"

func init() {
	if reexec.Called(trialRole) {
		syscall.Exit(0)
	}
}

// A Finding says whether this host gives one thing to the calling user.
type Finding struct {
	// Kind is "backend", "limit", "isolation", "sandbox" or "named". Name is the
	// back end, the flag without its dashes, the protection or the operation.
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Available bool   `json:"available"`
	Detail    string `json:"detail"` // why it is not available, or else a remark
	Remedy    string `json:"remedy"` // empty if there is none, or no need
}

// A Diagnosis is what this host gives to the calling user.
type Diagnosis struct {
	Backend  report.Backend `json:"backend"` // the one that is chosen by default, if any works
	Findings []Finding      `json:"findings"`
}

// Diagnose tries each back end and limit by running a workload with it. The
// cgroupParent is that of [contain.Cmd], and may be empty.
func Diagnose(ctx context.Context, cgroupParent string) (Diagnosis, error) {
	self, err := os.Executable()
	if err != nil {
		return Diagnosis{}, err
	}
	d := doctor{ctx: ctx, self: self, parent: cgroupParent}
	d.Backend, _ = d.try(func(*contain.Cmd) {}) // each back end says for itself why it failed
	d.tryBackends()
	d.tryLimits()
	d.tryIsolation()
	d.tryNames()
	return d.Diagnosis, context.Cause(ctx)
}

type doctor struct {
	Diagnosis
	ctx          context.Context
	self, parent string
}

func (d *doctor) try(configure func(*contain.Cmd)) (report.Backend, error) {
	cmd := contain.CommandContext(d.ctx, d.self)
	cmd.Args, cmd.Env = []string{trialRole}, reexec.Environ()
	cmd.CgroupParent, cmd.Timeout = d.parent, 30*time.Second
	configure(cmd)
	if err := cmd.Run(); err != nil {
		return "", err
	}
	return cmd.Result.Backend, nil
}

func (d *doctor) note(kind, name, remark string, err error, remedy string) {
	finding := Finding{Kind: kind, Name: name, Available: true, Detail: remark}
	if err != nil {
		finding.Available, finding.Detail, finding.Remedy = false, strings.TrimPrefix(err.Error(), "contain: "), remedy
	}
	d.Findings = append(d.Findings, finding)
}

func (d *doctor) tryBackends() {
	backends := []report.Backend{report.Pgroup}
	switch runtime.GOOS {
	case "linux":
		backends = []report.Backend{report.Cgroup, report.Systemd, report.Subreaper, report.Pgroup}
	case "windows":
		backends = []report.Backend{report.Job}
	}
	for _, backend := range backends {
		_, err := d.try(func(cmd *contain.Cmd) {
			if cmd.Backend = backend; backend != report.Cgroup {
				cmd.CgroupParent = ""
			}
		})
		var remark string
		switch {
		case backend == report.Pgroup:
			remark = "best effort: processes can escape it"
		case backend == d.Backend:
			remark = "the default"
		}
		if err != nil {
			err = errors.New(strings.TrimPrefix(err.Error(), "contain: the "+string(backend)+" back end is not available: "))
		}
		d.note("backend", string(backend), remark, err, backendRemedy(backend))
	}
}

func (d *doctor) tryLimits() {
	for _, limit := range []struct {
		name, controller string
		resources        specs.LinuxResources
	}{
		{"memory", "memory", specs.LinuxResources{Memory: &specs.LinuxMemory{Limit: new(int64(1 << 30))}}},
		{"cpus", "cpu", specs.LinuxResources{CPU: &specs.LinuxCPU{Quota: new(int64(100_000)), Period: new(uint64(100_000))}}},
		{"pids", "pids", specs.LinuxResources{Pids: &specs.LinuxPids{Limit: new(int64(1000))}}},
	} {
		backend, err := d.try(func(cmd *contain.Cmd) { cmd.Resources = &limit.resources })
		remedy := controllerRemedy(limit.controller)
		if err != nil {
			causes, remedies := separate(err.Error())
			err, remedy = errors.New(causes), cmp.Or(remedies, remedy)
		}
		d.note("limit", limit.name, "with "+string(backend), err, remedy)
	}
	backend, err := d.try(func(cmd *contain.Cmd) { cmd.CPUTime = time.Minute })
	d.note("limit", "cpu-time", "with "+string(backend), err, "")
}

// separate sorts out a refusal of limits, which gives "cause; remedy" for each back end.
func separate(refusal string) (causes, remedies string) {
	var why, how []string
	refusal = strings.TrimPrefix(refusal, "contain: the limits cannot be enforced with the ")
	for part := range strings.SplitSeq(strings.Replace(refusal, " back end: ", ": ", 1), "; nor with ") {
		cause, remedy, found := strings.Cut(part, "; ")
		if why = append(why, cause); found {
			how = append(how, remedy)
		}
	}
	return strings.Join(why, "; "), strings.Join(slices.Compact(how), "; or ")
}

func (d *doctor) tryIsolation() {
	_, err := d.try(func(cmd *contain.Cmd) { cmd.PIDNamespace = true })
	d.note("isolation", "pid-namespace", "", err, namespaceRemedy())

	protections := contain.Protections()
	var missing []string
	for _, protection := range protections {
		if !protection.Available {
			missing = append(missing, protection.Name)
		}
	}
	var remedy string
	if len(missing) > 0 {
		remedy = "do without those protections: --waive " + strings.Join(missing, ",")
	}
	_, err = d.try(func(cmd *contain.Cmd) { cmd.Sandbox, cmd.Dir = &contain.Sandbox{}, os.TempDir() })
	d.note("isolation", "sandbox", "", err, remedy)
	for _, protection := range protections {
		var err error
		if !protection.Available {
			err = errors.New(protection.Detail)
		}
		d.note("sandbox", protection.Name, protection.Detail, err, "--waive "+protection.Name)
	}
}

func (d *doctor) tryNames() {
	dir, err := registry.DefaultDir()
	if err == nil {
		err = tryRegistry(dir)
	}
	d.note("named", "start", "state in "+dir, err, "set CONTAIN_STATE_DIR to a writable directory of your own")

	remedy := "make the cgroup or systemd back end available"
	if err = nil; d.Backend != report.Cgroup && d.Backend != report.Systemd {
		err = errors.New("the default back end has no cgroup to freeze")
	}
	if runtime.GOOS != "linux" {
		remedy = ""
	}
	d.note("named", "pause", "", err, remedy)
}

func tryRegistry(dir string) error {
	names, err := registry.Create(dir)
	if err != nil {
		return err
	}
	defer names.Close()
	id := registry.NewID()
	claim, err := names.Entry("doctor-"+id, id).Claim(registry.Record{Started: time.Now()})
	if err == nil {
		claim.Abandon()
	}
	return err
}
