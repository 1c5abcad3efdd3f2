package cgroupv1

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/containerd/cgroups/v3/cgroup1"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/cgroup/limits"
	"github.com/contain/contain/integration/gauntlet"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const hog = "dd if=/dev/zero of=/dev/null bs=200M count=1000 status=none"

// A bed is groups of the test's own, one for each controller, in which it runs contain.
type bed struct {
	t *testing.T
	*testbed.Observer
	groups map[string]cgroup.Group
	parent cgroup.Group // for the workloads' cgroups
}

// newBed moves the test into its groups, and at the end checks that no other is left there.
// With alone, it has contain do without cgroup v2 even where that is to be had.
func newBed(t *testing.T, alone bool) *bed {
	t.Helper()
	if _, err := cgroup.OfV1(os.Getpid(), "memory"); err != nil {
		t.Skipf("%v (make test-v1 runs the main tests in a VM)", err)
	}
	testbed.NeedRoot(t)
	testbed.Contain(t)
	testbed.Fixture(t)
	b := &bed{t: t, groups: map[string]cgroup.Group{}}
	for _, controller := range []string{"memory", "cpu", "pids"} {
		own, err := cgroup.OfV1(os.Getpid(), controller)
		testbed.Check(t, err)
		group := own.Child("test-" + rand.Text()[:12])
		if err := group.Create(); err != nil {
			testbed.Skip(t, "needs a writable cgroup: "+err.Error())
		}
		t.Cleanup(func() {
			testbed.Check(t, own.Add(os.Getpid()))
			if left, _ := group.Children(); len(left) > 0 {
				t.Errorf("cgroups are left: %v", left)
			}
			ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience())
			defer cancel()
			testbed.Check(t, group.Destroy(ctx))
		})
		testbed.Check(t, group.Add(os.Getpid()))
		b.groups[controller] = group
	}
	if _, err := cgroup.Current(); err != nil || alone {
		b.parent = b.groups["pids"]
	} else {
		b.parent = testbed.Cgroup(t)
	}
	b.Observer = testbed.Observe(t)
	return b
}

// bothWays runs a test beside cgroup v2, and without it.
func bothWays(t *testing.T, test func(*testing.T, *bed)) {
	if _, err := cgroup.Current(); err == nil {
		t.Run("hybrid", func(t *testing.T) { test(t, newBed(t, false)) })
	}
	t.Run("alone", func(t *testing.T) { test(t, newBed(t, true)) })
}

func (b *bed) command(script string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-ec", script)
	cmd.Dir = b.Dir
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(testbed.Contain(b.t))+":/usr/bin:/bin", "CONTAIN_CGROUP_PARENT="+string(b.parent), "CONTAIN_STATE_DIR="+b.Path("state"))
	return cmd
}

// expect runs a script that must end with status, and print each of texts.
func (b *bed) expect(script string, status int, texts ...string) {
	b.t.Helper()
	var output bytes.Buffer
	cmd := b.command(script)
	cmd.Stdout, cmd.Stderr = &output, &output
	testbed.Start(b.t, cmd)
	_ = testbed.Within(b.t, script, cmd.Wait)
	ok := testbed.Status(cmd.ProcessState) == status
	for _, text := range texts {
		ok = ok && strings.Contains(output.String(), text)
	}
	if !ok {
		b.t.Errorf("%s: %v with %q, want %d with %q", script, cmd.ProcessState, &output, status, texts)
	}
}

func (b *bed) report(want report.Reason) report.Usage {
	b.t.Helper()
	r := testbed.ReadReport(b.t, b.Path("report"))
	if r.Reason != want {
		b.t.Fatalf("want the reason %s: %s", want, testbed.Read(b.t, b.Path("report")))
	}
	return r.Usage
}

func (b *bed) start(name, flags string) {
	b.t.Helper()
	b.t.Cleanup(func() { _ = b.command("contain stop --kill " + name).Run() })
	b.expect("contain start --timeout 2m --name "+name+" "+flags, 0)
}

func TestMemory(t *testing.T) {
	bothWays(t, func(t *testing.T, b *bed) {
		// The kernel kills only the hog, and the leader would go on.
		b.expect("contain run --memory 50M --report report -- sh -c '"+hog+"; sleep 100'", 137, "ran out of memory")
		if u := b.report(report.OOM); *u.OOMKills != 1 || *u.MemoryPeak < 45<<20 || *u.MemoryPeak > 51<<20 {
			t.Errorf("%d kills at a peak of %d", *u.OOMKills, *u.MemoryPeak)
		}
		b.expect("contain run --memory 500M --report report -- dd if=/dev/zero of=/dev/null bs=60M count=1", 0)
		if u := b.report(report.Exit); *u.OOMKills != 0 || *u.MemoryPeak < 60<<20 || *u.MemoryPeak > 100<<20 {
			t.Errorf("%d kills at a peak of %d", *u.OOMKills, *u.MemoryPeak)
		}
	})
}

func TestLimitsAreThoseOfContainerd(t *testing.T) {
	b := newBed(t, false)
	r := &specs.LinuxResources{
		Memory: &specs.LinuxMemory{Limit: new(int64(64 << 20)), Reservation: new(int64(32 << 20))},
		CPU:    &specs.LinuxCPU{Quota: new(int64(5000)), Period: new(uint64(50_000)), Shares: new(uint64(512))},
		Pids:   &specs.LinuxPids{Limit: new(int64(7))},
	}
	files := map[string][]string{
		"memory": {"memory.limit_in_bytes", "memory.soft_limit_in_bytes"},
		"cpu":    {"cpu.cfs_quota_us", "cpu.cfs_period_us", "cpu.shares"},
		"pids":   {"pids.max"},
	}
	if _, err := os.Stat(b.groups["memory"].File("memory.memsw.limit_in_bytes")); err == nil {
		r.Memory.Swap, files["memory"] = new(int64(96<<20)), append(files["memory"], "memory.memsw.limit_in_bytes")
	}
	for controller, create := range map[string]func(string, *specs.LinuxResources) error{
		"memory": cgroup1.NewMemory("/").Create, "cpu": cgroup1.NewCpu("/").Create, "pids": cgroup1.NewPids("/").Create,
	} {
		ours, theirs := b.groups[controller].Child("ours"), b.groups[controller].Child("theirs")
		t.Cleanup(func() { _, _ = ours.Remove(), theirs.Remove() })
		testbed.Check(t, ours.Create())
		testbed.Check(t, limits.ApplyV1(ours, controller, r))
		testbed.Check(t, create(".."+string(theirs), r)) // it puts the controller's name after its root
		for _, file := range files[controller] {
			if got, want := testbed.Read(t, ours.File(file)), testbed.Read(t, theirs.File(file)); got != want {
				t.Errorf("%s is %q, and containerd writes %q", file, got, want)
			}
		}
	}
}

func TestOnlyItsOwnLimitIsAnOOM(t *testing.T) {
	b := newBed(t, false)
	const inner = " env -u CONTAIN_CGROUP_PARENT contain run "
	b.expect("contain run --memory 500M --report report -- sh -c '"+inner+"--memory 30M -- "+hog+"; exit 3'", 3, "ran out of memory")
	b.report(report.Exit)
	b.expect("contain run --memory 80M --report report --"+inner+"--memory 500M -- "+hog, 137)
	b.report(report.OOM)

	enclosing := b.groups["memory"].Child("enclosing")
	testbed.Check(t, enclosing.Create())
	defer enclosing.Remove()
	testbed.Check(t, procfs.WriteFile(enclosing.File("memory.limit_in_bytes"), "80M"))
	_ = procfs.WriteFile(enclosing.File("memory.memsw.limit_in_bytes"), "80M") // it may not count swap
	b.expect("echo $$ >"+enclosing.File("cgroup.procs")+"; contain run --memory 500M --report report -- sh -c '"+hog+"; exit 3'", 3)
	if kills := *b.report(report.Exit).OOMKills; kills != 1 {
		t.Errorf("%d kills for the enclosing limit", kills)
	}
}

func TestProcessesAndSpeed(t *testing.T) {
	bothWays(t, func(t *testing.T, b *bed) {
		// The leader's first fork is refused, so it was inside before it ran.
		b.expect("contain run --pids 1 --report report -- sh -c '/bin/true; exit 0'", 2, "fork")
		if u := b.report(report.Exit); *u.PIDsLimitHits != 1 {
			t.Errorf("%d forks were refused", *u.PIDsLimitHits)
		}
		b.expect("contain run --pids 9 --report report true", 0)
		if peak := b.report(report.Exit).PIDsPeak; peak != nil && *peak != 1 {
			t.Errorf("one process made a peak of %d", *peak)
		}
		b.expect("contain run --cpus 0.1 --cpu-time 60ms --grace 0 --report report -- sh -c 'while :; do :; done'", 124)
		if u := b.report(report.CPUTime); u.CPUThrottled == nil || u.CPUThrottled.Duration == 0 {
			t.Errorf("it was throttled for %v", u.CPUThrottled)
		}
		b.expect("contain run --cpus 0.5 -- env -u CONTAIN_CGROUP_PARENT contain run --cpus 1 true", 0)
	})
}

func TestIsolatedWorkloadsAreHeld(t *testing.T) {
	b := newBed(t, false)
	for _, flags := range []string{"--private", "--pid-namespace", "--sandbox", "--user 65534"} {
		b.expect("contain run --memory 50M "+flags+" -- "+hog, 137, "ran out of memory")
	}
}

func TestLimitEndsOneCommand(t *testing.T) {
	bothWays(t, func(_ *testing.T, b *bed) {
		b.start("job", "--empty --memory 100M --pids 60")
		b.expect("contain exec --leftovers keep job -- "+strings.Join(b.Argv("daemon [ publish bystander hang ] await bystander.pid"), " "), 0)
		bystander := b.Await("bystander")
		b.expect("contain exec job -- "+hog, 137, "limit of the job")
		b.expect("contain exec job -- sh -c '"+hog+"; sleep 100'", 137, "limit of the job")
		b.expect("contain exec --memory 30M job -- "+hog, 137, "30 MiB")
		b.expect("contain exec --memory 1G job -- "+hog, 137, "limit of the job")
		b.expect("contain exec job -- sh -c 'for i in $(seq 100); do sleep 100 & done; wait'", 137, "limit of the job")
		b.expect("contain exec job -- sh -c 'exit 3'", 3)
		if bystander.Exited() {
			b.t.Error("the bystander died")
		}
		b.expect("contain stop job", 0)
		b.AssertGone()
	})
}

func TestServiceRestartsAfterAnOOM(t *testing.T) {
	const smallHogs = "for i in $(seq 100); do dd if=/dev/zero bs=3M count=1 status=none | sleep 100 & done; wait"
	for name, test := range map[string]struct{ flags, hog string }{
		"leader":          {"", "exec " + hog},
		"worker":          {"", hog + "; sleep 100"},
		"small processes": {"", smallHogs},
		"sandbox":         {"--sandbox", hog + "; sleep 100"},
		"sampled":         {"--sampled-limits --backend subreaper", hog + "; sleep 100"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t, false)
			b.start("web", "--memory 60M --restart on-failure "+test.flags+" -- sh -c '"+twice(test.hog)+"'")
			b.expect("contain wait web; contain logs web 2>&1", 0, restarted, "third")
		})
	}
	t.Run("for good", func(t *testing.T) {
		b := newBed(t, false)
		b.start("web", "--memory 60M --restart always --report report -- "+hog)
		b.expect("contain wait web || contain logs web 2>&1", 0, "ran out of memory; giving up")
		b.report(report.OOM)
	})
	t.Run("stack", func(t *testing.T) {
		b := newBed(t, false)
		for own, said := range map[string]string{"": "status 137; starting it again", "memory = '60M'": restarted} {
			file := "memory = '150M'\n[services.web]\nrestart = 'on-failure'\ncommand = ['sh', '-ec', '" + twice(hog) + "']\n" + own
			testbed.Check(t, os.WriteFile(b.Path("contain.toml"), []byte(file), 0o644))
			b.expect("rm -f runs; contain up", 0, said, "third")
		}
	})
}

const restarted = "ran out of memory; starting it again"

// twice returns a script whose first two runs are of script, and whose third succeeds.
func twice(script string) string {
	return "echo >>runs; if [ $(wc -l <runs) -lt 3 ]; then " + script + "; exit 0; fi; echo third"
}

func TestAdoptedProcessIsHeld(t *testing.T) {
	bothWays(t, func(_ *testing.T, b *bed) {
		adopted := b.command("mkfifo go; read line <go; " + hog + " || sleep 100")
		testbed.Start(b.t, adopted)
		testbed.Await(b.t, "the process to adopt", func() bool { return b.Has("go") })
		b.start("job", "--memory 50M --adopt "+strconv.Itoa(adopted.Process.Pid))
		b.expect("echo >go; contain wait job", 137)
		_ = testbed.Within(b.t, "the adopted process", adopted.Wait)
	})
}

func TestGCRemovesThem(t *testing.T) {
	bothWays(t, func(t *testing.T, b *bed) {
		host := b.command("exec contain run --memory 100M --cpus 1 --pids 50 -- " + strings.Join(b.Argv("publish leader hang"), " "))
		testbed.Start(t, host)
		leader := b.Await("leader")
		supervisor := b.Watch("supervisor", procfs.Children(host.Process.Pid)[0])
		b.Watch("host", host.Process.Pid).Suspend(t)
		supervisor.Kill()
		testbed.Await(t, "the supervisor to die", supervisor.Exited)
		testbed.Check(t, host.Process.Kill())
		_ = host.Wait()
		for controller, group := range b.groups {
			if left, _ := group.Children(); len(left) != 1 || leader.Exited() {
				t.Fatalf("before gc, %s has %v", controller, left)
			}
		}
		b.expect("contain gc --cgroup-parent "+string(b.parent), 0)
		if !leader.Exited() {
			t.Error("the leader outlived gc")
		}
	})
}

func TestRefusalsGiveTheRemedy(t *testing.T) {
	b := newBed(t, false)
	testbed.NeedPrograms(t, "unshare", "setpriv")
	// As in a container, and in a mount namespace made for it.
	const readOnly = `unset CONTAIN_CGROUP_PARENT; unshare -m sh -ec 'grep " cgroup2\? " /proc/mounts | while read -r _ at _; do mount -o remount,bind,ro $at; done; `
	b.expect(readOnly+"contain run --memory 1G true'", 125, "read-only", "writable-cgroups=true")
	b.expect(readOnly+"contain doctor --json | tr -d \" \\n\" | grep -o \"memory.,[^}]*\"'", 0, "writable-cgroups=true")
	b.expect("unset CONTAIN_CGROUP_PARENT; setpriv --reuid 65534 --regid 65534 --clear-groups contain run --memory 1G true", 125, "on cgroup v1, run as root", "--sampled-limits")
	b.expect(`echo '{"unified": {"memory.high": "1G"}}' >file; contain run --resources file true`, 125)
}

func TestMachineWithNoV2(t *testing.T) {
	b := newBed(t, true)
	testbed.NeedPrograms(t, "unshare")
	const without = "unset CONTAIN_CGROUP_PARENT; unshare -m sh -ec 'umount -a -t cgroup2; "
	b.expect(without+"contain run --memory 50M -- "+hog+"'", 137, "ran out of memory")
	b.expect(without+`contain run --report report true; grep -c subreaper report'`, 0)
}

func runGauntlet(t *testing.T, b *bed) {
	t.Helper()
	flags := []string{"--memory", "1G", "--cpus", "2", "--pids", "500", "--cgroup-parent", string(b.parent)}
	gauntlet.Run(t, gauntlet.Config{Flags: flags, Backend: report.Cgroup})
}

func TestGauntlet(t *testing.T)         { runGauntlet(t, newBed(t, false)) }
func TestGauntletWithNoV2(t *testing.T) { runGauntlet(t, newBed(t, true)) }
