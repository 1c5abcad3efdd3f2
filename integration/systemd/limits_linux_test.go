package systemd

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain"
	"github.com/contain/contain/integration/gauntlet"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// hiddenHog has a leader that would go on happily after the death of its child.
const hiddenHog = `setsid sleep 100 & publish bystander $!; publish leader; await go; setsid ` + hog + `; sleep 100`

// expectOOM lets a run of hiddenHog under --memory 64M go, and checks its end.
func (r *run) expectOOM(backend report.Backend) {
	r.t.Helper()
	r.Await("bystander")
	expectFiles(r.t, r.groupOf("leader"), map[string]string{"memory.max": "67108864", "memory.swap.max": "0"})
	r.Tell("go")
	r.wait().expect(137, report.OOM, "ran out of memory at its limit of 64 MiB")
	usage := r.report.Usage
	if peak := measured(r.t, "peak memory", usage.MemoryPeak); peak < 60<<20 || peak > 68<<20 {
		r.t.Errorf("peak memory is %d", peak)
	}
	if measured(r.t, "OOM kills", usage.OOMKills) == 0 || !r.report.Guarantees.LimitsEnforced || r.report.Backend != backend {
		r.t.Errorf("want OOM kills under limits on %s; the report is %s", backend, testbed.Read(r.t, r.Path("report")))
	}
}

func TestScopeGauntlet(t *testing.T) {
	needVM(t)
	gauntlet.Run(t, gauntlet.Config{Flags: []string{"--backend", "systemd", "--grace", "1s"}, Backend: report.Systemd})
	testbed.Await(t, "every scope to go", func() bool {
		return systemctl(t, "list-units", "--all", "--no-legend", "contain-*") == ""
	})
}

func TestScopeMemory(t *testing.T) {
	needVM(t)
	r := prepare(t, nil, "--memory 64M", hiddenHog).start()
	group := r.groupOf("leader")
	r.expectOOM(report.Systemd)
	expectNoScope(t, group)
}

func TestScopeMemoryWithoutGroupKill(t *testing.T) {
	needVM(t)
	r := prepare(t, nil, "--memory 64M --resources resources.json", hiddenHog)
	r.write("resources.json", `{"unified": {"memory.oom.group": "0"}}`)
	r.start().expectOOM(report.Systemd)
}

func TestScopeMemoryAfterTheLeader(t *testing.T) {
	needVM(t)
	const script = `(while kill -0 $$ 2>/dev/null; do sleep 0.05; done; exec ` + hog + `) &`
	prepare(t, nil, "--memory 64M --leftovers wait", script).start().wait().expect(137, report.OOM)
}

func TestScopeRestartsAfterAnOOM(t *testing.T) {
	needVM(t)
	const command = "test -e ran && exit; touch ran; " + hog + "; sleep 100"
	const script = "export CONTAIN_STATE_DIR=$PWD/state; contain start --name web --timeout 1m --memory 64M --restart on-failure -- sh -c '" + command + "'; contain wait web && contain logs web"
	prepare(t, nil, "--backend subreaper", script).start().wait().expect(0, report.Exit, "ran out of memory; starting it again")
}

func TestScopeTooSmallToStart(t *testing.T) {
	needVM(t)
	r := prepare(t, nil, "--memory 4k", "touch ran").start().wait()
	if r.status != 125 && r.status != 137 || !strings.Contains(r.output, "memory") || r.Has("ran") {
		t.Errorf("status %d; want a failure that blames memory", r.status)
	}
}

func TestScopeKillByAnotherIsNoOOM(t *testing.T) {
	needVM(t)
	r := prepare(t, nil, "--memory 64M", "publish leader; exec sleep 100").start()
	r.Await("leader").Kill()
	r.wait().expect(-int(syscall.SIGKILL), report.Signal)
	if kills := measured(t, "OOM kills", r.report.Usage.OOMKills); kills != 0 {
		t.Errorf("%d OOM kills", kills)
	}
}

func TestScopeNestedOOMIsNotTheOuters(t *testing.T) {
	needVM(t)
	r := prepare(t, nil, "--memory 512M", "contain run --memory 32M -- "+hog+"; echo inner $?").start().wait()
	r.expect(0, report.Exit, "limit of 32 MiB", "inner 137")
}

func TestScopeNestedRunCannotLeaveLimits(t *testing.T) {
	needVM(t)
	r := prepare(t, nil, "--memory 512M", "contain run --backend systemd -- true").start().wait()
	r.expect(125, report.Exit, "would escape the limits")
}

func TestScopePIDs(t *testing.T) {
	needVM(t)
	const storm = `for i in $(seq 60); do setsid sleep 100 & done`
	r := prepare(t, nil, "--pids 20 --linger 0", storm).start().wait()
	r.expect(2, report.Exit, "hit its limit of 20 processes")
	usage := r.report.Usage
	// Some kernels count the fork that they refuse.
	if peak := measured(t, "peak PIDs", usage.PIDsPeak); peak < 20 || peak > 21 || r.report.LeftoverCount != 19 {
		t.Errorf("the peak is %d, with %d leftovers", peak, r.report.LeftoverCount)
	}
	if measured(t, "limit hits", usage.PIDsLimitHits) == 0 {
		t.Error("no hit was counted")
	}
}

func TestScopeCPUs(t *testing.T) {
	needVM(t)
	const spin = `for i in 1 2; do setsid sh -c 'while :; do :; done' & done; wait`
	r := prepare(t, nil, "--cpus 0.5 --cpu-time 1s", spin).start().wait()
	r.expect(124, report.CPUTime)
	usage := r.report.Usage
	used := usage.CPUUser.Duration + usage.CPUSystem.Duration
	if share := used.Seconds() / r.report.Wall.Seconds(); share > 0.6 || measured(t, "throttled", usage.CPUThrottled).Duration == 0 {
		t.Errorf("used %v in %v, and was throttled for %v", used, r.report.Wall, usage.CPUThrottled)
	}
}

func TestScopeFlagsWinOverTheFile(t *testing.T) {
	needVM(t)
	r := prepare(t, nil, "--memory 1.5G --resources config.json --cpus 1.25", "publish leader; await go")
	r.write("config.json", "\ufeff"+`{"ociVersion": "1.3.0", "linux": {"resources": {
		"memory": {"limit": 4096, "swap": 8192, "reservation": 8192}, "cpu": {"quota": 1000, "period": 5000}, "pids": {"limit": 33},
		"unified": {"memory.max": "4096", "cpu.max": "max", "memory.high": "1G"}}}}`)
	expectFiles(t, r.start().groupOf("leader"), map[string]string{
		"memory.max": "1610612736", "memory.swap.max": "0", "memory.low": "8192", "memory.high": "1073741824",
		"cpu.max": "125000 100000", "pids.max": "33",
	})
	r.Tell("go")
	r.wait().expect(0, report.Exit)
}

func TestScopeRefusalLeavesNoUnit(t *testing.T) {
	needVM(t)
	r := prepare(t, nil, "--resources resources.json", "touch ran")
	r.write("resources.json", `{"unified": {"memory.hihg": "1G"}}`)
	r.start().wait().expect(125, report.StartFailed, "memory.hihg")
	if units := systemctl(t, "list-units", "--all", "--no-legend", "contain-*"); units != "" || r.Has("ran") {
		t.Errorf("the command ran, or these remain: %s", units)
	}
}

func TestScopeFromTheLibrary(t *testing.T) {
	needVM(t)
	before := testbed.Read(t, "/proc/self/cgroup")
	pool := contain.NewPool(1)
	defer pool.Close()
	for range 2 { // a supervisor in a scope must not serve again
		cmd := contain.Command("sh", "-c", hog)
		cmd.Pool, cmd.Resources = pool, &specs.LinuxResources{Memory: &specs.LinuxMemory{Limit: new(int64(32 << 20))}}
		if err := cmd.Run(); !errors.Is(err, contain.ErrOOM) {
			t.Errorf("got %v, want ErrOOM", err)
		}
	}
	if after := testbed.Read(t, "/proc/self/cgroup"); after != before {
		t.Errorf("the host was moved to %s", after)
	}
}

func TestSwapIsNoEscape(t *testing.T) {
	needVM(t)
	command(t, "sh", "-c", "fallocate -l 400M /payload/swap && chmod 600 /payload/swap && mkswap /payload/swap && swapon /payload/swap")
	t.Cleanup(func() { command(t, "swapoff", "/payload/swap") })
	const modest = "dd if=/dev/zero of=/dev/null bs=24M count=1"
	prepare(t, nil, "--memory 16M", modest).start().wait().expect(137, report.OOM)

	r := prepare(t, nil, "--resources resources.json", modest)
	r.write("resources.json", `{"memory": {"limit": 16777216, "swap": -1}}`)
	r.start().wait().expect(0, report.Exit)
}

// backends runs test on the back ends that need no controller.
func backends(t *testing.T, test func(t *testing.T, flags string)) {
	t.Run("subreaper", func(t *testing.T) { test(t, "--backend subreaper ") })
	t.Run("cgroup", func(t *testing.T) { test(t, "--cgroup-parent "+string(testbed.Cgroup(t))+" ") })
}

func TestCPUTimeCountsEscapees(t *testing.T) {
	for name, script := range map[string]string{
		"living": `setsid sh -c 'while :; do :; done' & publish spinner $!; sleep 100`,
		// No one of these comes near the limit.
		"short-lived": `for i in $(seq 2000); do (setsid sh -c 'i=0; while [ $((i += 1)) -lt 9000 ]; do :; done' &) | cat; done`,
	} {
		t.Run(name, func(t *testing.T) {
			backends(t, func(t *testing.T, flags string) {
				r := prepare(t, nil, flags+"--cpu-time 300ms", script).start().wait()
				r.expect(124, report.CPUTime, "used up its CPU time of 300ms")
				if used := r.report.Usage.CPUUser.Duration + r.report.Usage.CPUSystem.Duration; used < 290*time.Millisecond {
					t.Errorf("it had used only %v", used)
				}
			})
		})
	}
}

func TestCPUTimeIsNotWallTime(t *testing.T) {
	backends(t, func(t *testing.T, flags string) {
		prepare(t, nil, flags+"--cpu-time 200ms", "sleep 0.4").start().wait().expect(0, report.Exit)
	})
}

func TestStatsOfAKilledRun(t *testing.T) {
	backends(t, func(t *testing.T, flags string) {
		// /tmp is often held in memory, where nothing counts as storage.
		disk, err := os.MkdirTemp("/var/tmp", "contain-test-")
		testbed.Check(t, err)
		defer os.RemoveAll(disk)
		script := "(setsid dd if=/dev/zero of=" + disk + "/f bs=1M count=4 status=none 3>&1 &) | cat; publish leader; exec sleep 100"
		r := prepare(t, nil, flags+"--stats", script).start()
		r.Await("leader")
		testbed.Check(t, r.cmd.Process.Signal(syscall.SIGTERM))
		r.wait().expect(-int(syscall.SIGTERM), report.Canceled, "real          ", "disk written  4")
		if written := measured(t, "bytes written", r.report.Usage.IOWrite); written < 4<<20 {
			t.Errorf("%d bytes were written", written)
		}
		if r.report.Usage.MemoryPeak != nil || !strings.Contains(r.output, "peak memory   not measured") {
			t.Error("peak memory has a value, with no controller to measure it")
		}
	})
}

func TestBadLimitsAreRefused(t *testing.T) {
	for flags, want := range map[string]string{
		"--memory 0":                          `--memory "0": a size must be`,
		"--memory=-1G":                        "--memory",
		"--memory 99999P":                     "too large",
		"--memory lots":                       "512M",
		"--cpus 0":                            "--cpus",
		"--pids 1.5":                          "--pids",
		"--cpu-time 0":                        "cannot be zero",
		"--resources absent.json":             "absent.json",
		"--resources /dev/zero":               "larger than 1 MiB",
		"--resources misspelt.json":           `"memory.limt"`,
		"--resources unsupported.json":        "cpu.realtimeRuntime is not supported",
		"--backend subreaper --memory 64M":    "cannot limit memory",
		"--backend pgroup --cpu-time 1":       "cannot limit CPU time",
		"--backend systemd --cgroup-parent /": "no meaning",
	} {
		r := prepare(t, nil, flags, "touch ran")
		r.write("misspelt.json", `{"memory": {"limt": 1}}`)
		r.write("unsupported.json", `{"cpu": {"realtimeRuntime": 1}}`)
		r.start().wait()
		if r.status != 125 || r.Has("ran") || !strings.Contains(r.output, want) || strings.Contains(r.output, "\n") {
			t.Errorf("%s: status %d and %q; want 125 and one line with %q", flags, r.status, r.output, want)
		}
	}
}

// BenchmarkScope's ratio is the time of contain on the systemd back end to that of systemd-run.
func BenchmarkScope(b *testing.B) {
	needVM(b)
	testbed.Compare(b, 1,
		testbed.Program(b, "contain", "", testbed.Contain(b), "run", "--backend", "systemd", "--", "true"),
		testbed.Program(b, "systemd-run", "", "systemd-run", manager(), "--quiet", "--scope", "true"),
		// systemd-run returns before its scope is removed, and contain is not to pay for that.
		testbed.Program(b, "settling", "", "systemctl", manager(), "show", "--property", "Version"))
}
