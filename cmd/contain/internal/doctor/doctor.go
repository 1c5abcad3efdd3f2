// Package doctor finds out by trial what this machine gives to the calling user.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/host/place"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/report"
)

// trialRole is the calling program as a workload that does nothing: the one
// program that is sure to be installed.
const trialRole = "contain-trial"

func init() { helper.Enter(trialRole, func() error { return nil }) }

// A FindingKind is what a [Finding] is about. Later versions may add more.
type FindingKind string

// The kinds of finding, each with what its Name is.
const (
	BackendFinding   FindingKind = "backend"   // a back end
	LimitFinding     FindingKind = "limit"     // a limit's flag, without its dashes
	IsolationFinding FindingKind = "isolation" // "pid-namespace", "private", "sandbox" or "allow-host"
	SandboxFinding   FindingKind = "sandbox"   // one of the sandbox's protections
	NamedFinding     FindingKind = "named"     // an operation on named workloads
)

// A Finding says whether this machine gives one thing to the calling user.
type Finding struct {
	Kind      FindingKind `json:"kind"`
	Name      string      `json:"name"`
	Available bool        `json:"available"`
	Detail    string      `json:"detail"` // why it is not available, or else a remark
	Remedy    string      `json:"remedy"` // empty if there is none, or no need
}

// A Diagnosis is what this machine gives to the calling user.
type Diagnosis struct {
	Backend  report.Backend `json:"backend"` // the one that is chosen by default, if any works
	Findings []Finding      `json:"findings"`
}

// Diagnose tries each back end and limit by running a workload with it, beneath
// cgroupParent if that is not empty.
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
	cmd.Args, cmd.Env = []string{trialRole}, helper.Environ()
	cmd.CgroupParent, cmd.Timeout = d.parent, 30*time.Second
	configure(cmd)
	if err := cmd.Run(); err != nil {
		return "", err
	}
	return cmd.Result.Backend, nil
}

func (d *doctor) note(kind FindingKind, name, remark string, err error, remedy string) {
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
		switch backend {
		case report.Pgroup:
			remark = "best effort: processes can escape it"
		case d.Backend:
			remark = "the default"
		}
		if refused, ok := errors.AsType[*place.RefusedError](err); ok {
			err = refused.Refusals[0].Err // only one was tried
		}
		d.note(BackendFinding, string(backend), remark, err, backendRemedy(backend))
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
		if refused, ok := errors.AsType[*place.RefusedError](err); ok {
			causes, remedies := separate(refused.Refusals)
			err, remedy = errors.New(causes), cmp.Or(remedies, remedy)
		}
		if err != nil && limit.name != "cpus" {
			if _, err := d.try(func(cmd *contain.Cmd) { cmd.Resources, cmd.SampledLimits = &limit.resources, true }); err == nil {
				remedy = strings.TrimPrefix(remedy+"; or "+place.SamplingRemedy(), "; or ")
			}
		}
		d.note(LimitFinding, limit.name, "with "+string(backend), err, remedy)
	}
	backend, err := d.try(func(cmd *contain.Cmd) { cmd.CPUTime = time.Minute })
	d.note(LimitFinding, "cpu-time", "with "+string(backend), err, "")
}

// separate lists the back ends' causes apart from their remedies.
func separate(refusals []place.Refusal) (causes, remedies string) {
	var why, how []string
	for _, refusal := range refusals {
		cause, cure := remedy.Split(refusal.Err)
		if why = append(why, string(refusal.Backend)+": "+cause.Error()); cure != "" {
			how = append(how, cure)
		}
	}
	return strings.Join(why, "; "), strings.Join(slices.Compact(how), "; or ")
}

func (d *doctor) tryIsolation() {
	_, err := d.try(func(cmd *contain.Cmd) { cmd.PIDNamespace = true })
	d.note(IsolationFinding, "pid-namespace", "", err, namespaceRemedy())
	noNamespaces := err

	_, err = d.try(func(cmd *contain.Cmd) { cmd.Private = &contain.Private{} })
	if err != nil && strings.Contains(err.Error(), "CONFIG_NF") {
		d.note(IsolationFinding, "private", "", err, "load the modules on the machine: sudo modprobe -a nf_tables nft_tproxy")
	} else {
		d.note(IsolationFinding, "private", "", err, namespaceRemedy())
	}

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
	d.note(IsolationFinding, "sandbox", "", d.trySandbox(&contain.Sandbox{}), remedy)
	if err, remedy = noNamespaces, namespaceRemedy(); err == nil {
		err = d.trySandbox(&contain.Sandbox{AllowHosts: []string{"localhost"}, Waive: missing}) // which connects to nothing
		remedy = "open the whole network with --network host"
	}
	d.note(IsolationFinding, "allow-host", "and --publish", err, remedy)
	for _, protection := range protections {
		var err error
		if !protection.Available {
			err = errors.New(protection.Detail)
		}
		d.note(SandboxFinding, protection.Name, protection.Detail, err, "--waive "+protection.Name)
	}
}

// trySandbox uses an empty workspace, since a sandbox searches and guards all that is in one.
func (d *doctor) trySandbox(sandbox *contain.Sandbox) error {
	dir, err := os.MkdirTemp("", "contain-doctor-")
	if err != nil {
		return err
	}
	defer os.Remove(dir)
	_, err = d.try(func(cmd *contain.Cmd) { cmd.Sandbox, cmd.Dir = sandbox, dir })
	return err
}

func (d *doctor) tryNames() {
	dir, err := registry.DefaultDir()
	if err == nil {
		err = tryRegistry(dir)
	}
	d.note(NamedFinding, "start", "state in "+dir, err, "set CONTAIN_STATE_DIR to a writable directory of your own")

	remedy := "make the cgroup or systemd back end available"
	if err = nil; d.Backend != report.Cgroup && d.Backend != report.Systemd {
		err = errors.New("the default back end has no cgroup to freeze")
	} else if d.Backend == report.Systemd && place.ScopeEndsAtLogout() {
		err, remedy = errors.New("start takes no scope, which a logout would end"), `run "loginctl enable-linger" once`
	}
	if runtime.GOOS != "linux" {
		remedy = ""
	}
	d.note(NamedFinding, "pause", "", err, remedy)
}

func tryRegistry(dir string) error {
	names, err := registry.Create(dir)
	if err != nil {
		return err
	}
	defer names.Close()
	id := registry.NewID()
	claim, err := names.Entry("doctor-"+id, id).Claim(registry.Record{Started: time.Now()}, "", false)
	if err == nil {
		claim.Abandon()
	}
	return err
}
