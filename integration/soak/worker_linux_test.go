package soak_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/overlay"
	"github.com/contain/contain/pidfd"
	"github.com/contain/contain/report"
)

var escapes = []string{
	"",
	"child [ hang ]",
	"child [ ignore TERM hang ]",
	"child [ setpgid hang ]",
	"detached [ hang ]",
	"call [ daemon [ hang ] ]",
	"child [ raise STOP hang ]",
	"child [ repeat 5 [ detached [ hang ] ] hang ]",
	"child [ on TERM [ detached [ hang ] exit 0 ] hang ]",
	"detached [ hop ]",
	"detached [ behead hang ]",
	"detached [ subreaper call [ detached [ hang ] ] hang ]",
	"sleepers 10",
}

// briefEscapes are for a shell, whose processes cost less than the fixture's. $0 is sleep, under the worker's name.
var briefEscapes = []string{
	"",
	"hang &",
	"(trap '' TERM; hang) &",
	"(hang &);",
	`setsid "$0" 110 &`,
	"(trap 'hang & exit' TERM; hang & wait) &",
	"hang & kill -STOP $!;",
}

// briefLeftovers counts the brief scripts that lived to fork.
const briefLeftovers = "brief with leftovers"

// A worker runs one workload after another, under a program name of its own.
type worker struct {
	*field
	t       *testing.T
	name    string
	work    string // its workloads' directory
	account *testbed.Account
	pool    *contain.Pool
	warm    *contain.Pool // which has a supervisor for every worker
	pace    time.Duration // the latest moment of an ending
}

// A trial is one workload, as it was drawn.
type trial struct {
	*worker
	random *rand.Rand
	moment time.Duration // from the first microseconds of Start to when the workload has settled
	script string
	brief  bool // the script is a shell's, and not the fixture's
	drawn  []string
}

// draw decides for a feature once in that many trials.
func (tr *trial) draw(feature string, oneIn int) bool {
	chosen := tr.random.IntN(oneIn) == 0
	if chosen {
		tr.drawn = append(tr.drawn, feature)
	}
	return chosen
}

func (tr *trial) choose(among ...string) string {
	choice := among[tr.random.IntN(len(among))]
	tr.drawn = append(tr.drawn, choice)
	return choice
}

func (tr *trial) argv(script string) []string {
	if tr.brief {
		const steps = `hang() { exec "$0" 110; }; pause() { "$0" "${1%ns}e-9"; }; `
		return []string{filepath.Join(tr.work, "sh", tr.name), "-c", steps + script, filepath.Join(tr.work, "sleep", tr.name)}
	}
	return append([]string{filepath.Join(tr.dir, tr.name), tr.work}, strings.Fields(script)...)
}

// run returns what the trial drew, and what was wrong with its outcome.
func (w *worker) run(random *rand.Rand) ([]string, error) {
	tr := &trial{worker: w, random: random, script: escapes[random.IntN(len(escapes))]}
	tr.moment = 1 + time.Duration(random.Float64()*random.Float64()*float64(w.pace))
	// Every process inherits one end of this, so the other shows at once whether any is left.
	witness, held, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer witness.Close()
	switch {
	case !tr.draw("any kind", *brief+1):
		err = tr.runBriefly(held)
	case tr.draw("hardship", 20):
		err = tr.runUnderHardship(held)
	case tr.draw("job", 8):
		err = tr.runInJob(held)
	case tr.draw("service", 25):
		err = tr.runService()
	case tr.draw("stack", 50):
		err = tr.runStack()
	default:
		err = tr.runAlone(held)
	}
	held.Close()
	if err == nil && !hungUp(witness) {
		err = tr.findLiving() // it may be only a fork of this process that holds the pipe
	}
	if err != nil {
		err = fmt.Errorf("%q with %v, ended after %v: %w", tr.script, tr.drawn, tr.moment, err)
	}
	return tr.drawn, err
}

func hungUp(pipe *os.File) bool {
	polled := []unix.PollFd{{Fd: int32(pipe.Fd())}}
	unix.Poll(polled, 0)
	return polled[0].Revents&unix.POLLHUP != 0
}

func (tr *trial) findLiving() error {
	for _, s := range tr.processes() {
		if s.Name == tr.name && s.Alive() && !s.Exiting {
			return fmt.Errorf("process %d is alive, and no report says so", s.PID)
		}
	}
	return nil
}

// runBriefly ends a shell while it starts and forks, under a supervisor that has served many.
func (tr *trial) runBriefly(held *os.File) error {
	tr.brief, tr.script, tr.moment = true, briefEscapes[tr.random.IntN(len(briefEscapes))], 1+tr.moment/20
	return tr.end(tr.choose("exit", "timeout", "idle", "cancel", "stop", "kill"), held, func(cmd *contain.Cmd) {
		cmd.Pool, cmd.Env = tr.warm, []string{"PATH=/usr/bin:/bin"}
		tr.place(cmd)
	})
}

func (tr *trial) runAlone(held *os.File) error {
	ending := tr.choose("exit", "timeout", "idle", "cancel", "stop", "kill", "lease", "supervisor", "helper", "pids")
	return tr.end(ending, held, func(cmd *contain.Cmd) {
		if ending == "supervisor" { // only a cgroup outlasts that, and a pooled one may be another's by then
			cmd.CgroupParent = string(tr.parent)
			return
		}
		tr.house(cmd)
		if ending != "helper" && tr.draw("pool", 3) {
			cmd.Pool = tr.pool
		}
		if ending == "pids" {
			cmd.CgroupParent, cmd.Backend = "", report.Subreaper
			cmd.SampledLimits, cmd.Resources = true, &specs.LinuxResources{Pids: &specs.LinuxPids{Limit: new(int64(1))}}
		}
		if tr.draw("timeline", 12) {
			cmd.TimelinePath = filepath.Join(tr.work, "timeline.json")
		}
		if (ending == "timeout" || ending == "idle") && tr.draw("hook", 3) {
			cmd.BeforeStop, cmd.BeforeStopTimeout = strings.Join(tr.argv("detached [ hang ] pause 20ms"), " "), tr.moment
		}
	})
}

// place draws a workload's back end.
func (tr *trial) place(cmd *contain.Cmd) {
	if cmd.CgroupParent = string(tr.parent); tr.draw("subreaper", 2) {
		cmd.CgroupParent, cmd.Backend = "", report.Subreaper
	}
}

// house draws that, and its sandbox or private network.
func (tr *trial) house(cmd *contain.Cmd) {
	tr.place(cmd)
	if !tr.draw("sandbox", 5) {
		if tr.draw("private", 10) {
			cmd.Private = &contain.Private{Share: []string{tr.dir, testbed.Fixture(tr.t)}}
		}
		return
	}
	cmd.Sandbox = &contain.Sandbox{Read: []string{tr.dir, testbed.Fixture(tr.t)}, Explain: tr.draw("explain", 4)}
	if tr.draw("gateway", 3) {
		cmd.Sandbox.AllowHosts = []string{"localhost:9"} // to which nothing connects
	}
	if tr.draw("overlay", 4) {
		cmd.Sandbox.Overlay = tr.name
	}
}

// discard fails if anything still has the overlay mounted.
func (tr *trial) discard(cmd *contain.Cmd) error {
	if cmd.Sandbox == nil || cmd.Sandbox.Overlay == "" {
		return nil
	}
	if err := overlay.Discard(tr.name); !errors.Is(err, os.ErrNotExist) { // its start may have been called off
		return err
	}
	return nil
}

// runInJob runs a command beside what an earlier one left to the job.
func (tr *trial) runInJob(held *os.File) error {
	job := &contain.Cmd{Empty: true, Name: tr.name, Dir: tr.work, Grace: 30 * time.Millisecond}
	tr.house(job)
	if job.Start() != nil {
		return fmt.Errorf("the job: %s", *job.Result.Error)
	}
	argv := tr.argv("detached [ hang ]")
	earlier := contain.Command(argv[0], argv[1:]...)
	earlier.Job, earlier.Leftovers, earlier.ExtraFiles = tr.name, contain.KeepLeftovers, []*os.File{held}
	err := earlier.Run()
	if err == nil {
		err = tr.end(tr.choose("exit", "timeout", "idle", "cancel", "stop", "kill"), held, func(cmd *contain.Cmd) { cmd.Job = tr.name })
	}
	job.Process.Stop()
	job.Wait()
	if r := job.Result; r.LeftoverCount == 0 {
		err = errors.Join(err, fmt.Errorf("the earlier command's process was not left to the job: %+v", r))
	}
	return errors.Join(err, judge(job.Result, report.Canceled), tr.discard(job))
}

// end runs the trial's script to that ending.
func (tr *trial) end(ending string, held *os.File, adjust func(*contain.Cmd)) error {
	last := " hang"
	if ending == "exit" {
		last = " pause " + fmt.Sprint(tr.moment.Nanoseconds(), "ns")
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	argv := tr.argv(tr.script + last)
	cmd := contain.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.ExtraFiles, cmd.Grace, cmd.Linger = tr.work, []*os.File{held}, 30*time.Millisecond, time.Millisecond
	adjust(cmd)
	if tr.draw("no grace", 2) {
		cmd.Grace = contain.NoGrace
	}
	if cmd.PTY = tr.draw("terminal", 8); tr.draw("relay", 2) {
		cmd.Stdout = io.Discard
	}

	act, want := func() {}, report.Canceled
	switch ending {
	case "exit":
		want = report.Exit
	case "pids":
		want = report.PIDs
	case "timeout":
		cmd.Timeout, want = tr.moment, report.Timeout
	case "idle":
		cmd.IdleTimeout, want = tr.moment, report.Idle
	case "cancel":
		defer time.AfterFunc(tr.moment, cancel).Stop()
	case "stop":
		act = func() { cmd.Process.Stop() }
	case "kill":
		act = func() { cmd.Process.Kill() }
	case "lease":
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		defer r.Close()
		cmd.LeaseFile, act, want = r, func() { w.Close() }, report.LeaseLost
	case "supervisor":
		act, want = func() { killParent(cmd.Process.Pid) }, report.SupervisorLost
	case "helper":
		act = func() {
			if !tr.killHelper(cmd.Process.Pid) {
				cmd.Process.Stop()
			}
		}
	}
	err := cmd.Start()
	if err == nil {
		defer time.AfterFunc(tr.moment, act).Stop()
		err = cmd.Wait()
	}
	if tr.brief && cmd.Result.LeftoverCount > 0 {
		tr.drawn = append(tr.drawn, briefLeftovers)
	}
	if ending == "helper" {
		return errors.Join(judgeLoss(cmd.Result), tr.discard(cmd))
	}
	if want == report.SupervisorLost || errors.Is(err, context.Canceled) {
		cmd.Result.Error = nil
	}
	return errors.Join(judge(cmd.Result, want), tr.discard(cmd))
}

// runUnderHardship runs the command as a user who cannot see the workload, or whose every process it uses up.
func (tr *trial) runUnderHardship(held *os.File) error {
	steps, script, want := testbed.HidePIDs, "undumpable "+tr.script, []report.Reason{report.Timeout}
	if tr.choose("hidden", "exhausted") == "exhausted" { // of which the fixture itself may die
		steps, script, want = "ulimit -u 60", "crowded child [ exhaust 100 full ] "+tr.script, append(want, report.Exit)
	}
	path := filepath.Join(tr.work, "report")
	cmd := exec.Command(testbed.Contain(tr.t), slices.Concat(
		[]string{"run", "-q", "--grace", "30ms", "--linger", "0", "--timeout", tr.moment.String(), "--report", path, "--"}, tr.argv(script+" hang"))...)
	cmd.ExtraFiles = []*os.File{held}
	output, err := tr.account.Run(cmd, steps).CombinedOutput()
	var result report.Report
	data, _ := os.ReadFile(path)
	if errors.Join(json.Unmarshal(data, &result), os.Remove(path)) != nil {
		return fmt.Errorf("no report: %w: %s", err, output)
	}
	return judge(&result, want...)
}

func judge(r *report.Report, want ...report.Reason) error {
	if !slices.Contains(want, r.Reason) || r.SurvivorCount > 0 || r.Error != nil {
		text, _ := json.Marshal(r)
		return fmt.Errorf("want a clean ending by %v: %s", want, text)
	}
	return nil
}

// judgeLoss takes any ending that left nothing, since which it is depends on the helper that was killed.
func judgeLoss(r *report.Report) error {
	if r == nil || r.Reason == report.StartFailed || r.SurvivorCount > 0 {
		text, _ := json.Marshal(r)
		return fmt.Errorf("want an ending with no survivor: %s", text)
	}
	return nil
}

// killParent kills the supervisor of a leader that is still running.
func killParent(leader int) {
	if s, err := procfs.ReadStat(leader); err == nil && s.Parent > 1 {
		if parent, err := procfs.ReadStat(s.Parent); err == nil {
			kill(parent)
		}
	}
}

// killHelper kills a child that a leader's supervisor has started from its own executable:
// an init, a gateway, a guard, a watcher or a service's leader. It reports whether there was one.
func (tr *trial) killHelper(leader int) bool {
	s, err := procfs.ReadStat(leader)
	for err == nil && s.Parent > 1 && s.PID != os.Getpid() && role(s.PID) != "supervisor" {
		s, err = procfs.ReadStat(s.Parent)
	}
	if err != nil || role(s.PID) != "supervisor" {
		return false
	}
	helpers := slices.DeleteFunc(procfs.Children(s.PID), func(pid int) bool { return role(pid) == "" })
	if len(helpers) == 0 {
		return false
	}
	helper, err := procfs.ReadStat(helpers[int(tr.moment)%len(helpers)])
	return err == nil && helper.Parent == s.PID && kill(helper)
}

// role returns the role of a helper, and "" for any other process.
func role(pid int) string {
	args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	name, _, _ := strings.Cut(string(args), "\x00")
	if role, ok := strings.CutPrefix(name, "contain-"); ok {
		return role
	}
	return ""
}

// kill reports whether it killed the very process that s describes.
func kill(s procfs.Stat) bool {
	p, err := pidfd.Open(s.PID)
	if err != nil {
		return false
	}
	defer p.Close()
	return s.Current() && p.Signal(syscall.SIGKILL) == nil
}
