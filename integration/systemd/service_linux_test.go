package systemd

import (
	"fmt"
	"net"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

const examples = "../../examples/systemd/"

func TestServiceOfRoot(t *testing.T) {
	needVM(t)
	_, launcher := service(t)
	prepare(t, launcher, "--memory 64M", hiddenHog).start().expectOOM(report.Systemd)
}

func TestServiceDelegated(t *testing.T) {
	needVM(t)
	unit, launcher := service(t, "User=nobody", "Delegate=yes")
	r := prepare(t, launcher, "--memory 64M", hiddenHog).start()
	if group := r.groupOf("leader"); path.Base(string(group.Parent())) != unit {
		t.Errorf("%s is not inside the service", group)
	}
	r.expectOOM(report.Cgroup)
}

// A cgroup with controllers left enabled could not take the service's next command.
func TestServiceRunsOneCommandAfterAnother(t *testing.T) {
	needVM(t)
	_, launcher := service(t, "User=nobody", "Delegate=yes", "Type=oneshot", "ExecStart="+testbed.Contain(t)+" run --memory 64M -- echo first")
	prepare(t, launcher, "--memory 64M", "echo second").start().wait().expect(0, report.Exit, "first", "second")
}

func TestServiceWithNoLimitsOfItsOwnLetsAStepHaveSome(t *testing.T) {
	needVM(t)
	_, launcher := service(t, "User=nobody", "Delegate=yes")
	step := testbed.Contain(t) + " run --memory 32M -- " + hog + "; echo step $?"
	prepare(t, launcher, "", step).start().wait().expect(0, report.Exit, "step 137")
}

func TestServiceRefusalNamesTheSetting(t *testing.T) {
	needVM(t)
	for want, words := range map[string][]string{
		"Delegate=yes":            {"-p", "User=nobody"},
		"loginctl enable-linger":  {"-p", "User=nobody"},
		"add it to Delegate=":     {"-p", "User=nobody", "-p", "Delegate=pids", "-p", "MemoryAccounting=no", "--slice", "bare.slice"},
		"ProtectControlGroups=no": {"-p", "ProtectControlGroups=yes"},
		`with "contain run --"`:   {"-p", "User=nobody", "-p", "Delegate=yes", "timeout", "100"},
	} {
		_, launcher := service(t)
		r := prepare(t, append(launcher, words...), "--memory 64M", "touch ran").start().wait()
		r.expect(125, report.StartFailed, want)
		if r.Has("ran") {
			t.Error("the command ran")
		}
	}
}

func TestServiceWithNoBusFallsBackQuietly(t *testing.T) {
	needVM(t)
	for _, user := range []string{"nobody", "tester"} { // tester has a manager, but the service's limits come first
		unit, launcher := service(t, "User="+user)
		r := prepare(t, launcher, "", "cat /proc/self/cgroup").start().wait()
		r.expect(0, report.Exit)
		if r.report.Backend != report.Subreaper || r.output != "0::/system.slice/"+unit {
			t.Errorf("as %s it ran on %s", user, r.report.Backend)
		}
	}
}

func TestServiceStopEndsAScope(t *testing.T) {
	needVM(t)
	for signal, reason := range map[string]report.Reason{"SIGTERM": report.Canceled, "SIGKILL": report.LeaseLost} {
		unit, launcher := service(t, "KillSignal="+signal)
		r := prepare(t, launcher, "--backend systemd", "setsid sleep 100 & publish escapee $!; wait").start()
		group := r.groupOf("escapee")
		systemctl(t, "stop", unit)
		r.AwaitGone()
		testbed.Await(t, "the scope to go", func() bool {
			_, err := os.Stat(string(group.Parent()))
			return err != nil
		})
		expectNoScope(t, group)
		if r.wait().report.Reason != reason {
			t.Errorf("after %s the reason is %q", signal, r.report.Reason)
		}
	}
}

func TestServiceWatchdogAbortsTheServer(t *testing.T) {
	needVM(t)
	unit, launcher := service(t, "Type=notify", "WatchdogSec=100s", "KillMode=mixed")
	const script = "systemd-notify --ready; publish leader; await go; systemd-notify WATCHDOG=trigger; sleep 100"
	r := prepare(t, launcher, "", script).start()
	r.Await("leader")
	if state := property(t, unit, "ActiveState"); state != "active" {
		t.Errorf("after systemd-notify, the service is %s", state)
	}
	r.Tell("go")
	r.wait().AssertGone()
	if signal := measured(t, "signal", r.report.Signal); signal != "SIGABRT" || strings.Contains(r.output, "goroutine") {
		t.Errorf("the server died of %s", signal)
	}
}

func install(t *testing.T, dir string, units ...string) {
	t.Helper()
	for _, unit := range units {
		command(t, "install", "-D", "-m", "644", "-t", dir, examples+unit)
	}
	systemctl(t, "daemon-reload")
	t.Cleanup(func() { systemctl(t, append([]string{"stop"}, units...)...) })
}

func TestExampleDevServer(t *testing.T) {
	needVM(t)
	const unit = "dev-server.service"
	home := os.Getenv("HOME")
	command(t, "install", "-D", testbed.Binary(t, "integration/systemd/server"), home+"/bin/dev-server")
	install(t, home+"/.config/systemd/user", "dev-server.socket", unit)
	systemctl(t, "start", "dev-server.socket")
	awaitProperty := func(name, want string) {
		t.Helper()
		testbed.Await(t, name+"="+want, func() bool { return property(t, unit, name) == want })
	}

	conn, err := net.Dial("tcp", "127.0.0.1:8080")
	testbed.Check(t, err)
	defer conn.Close()
	var pid int
	testbed.Check(t, testbed.Within(t, "the server to answer", func() error {
		_, err := fmt.Fscan(conn, &pid)
		return err
	}))
	observer := testbed.Observe(t)
	observer.Watch("server", pid)
	awaitProperty("ActiveState", "active")
	if name := testbed.Read(t, "/proc/"+property(t, unit, "MainPID")+"/comm"); name != "contain" {
		t.Errorf("the main process is %s", name)
	}
	pinged := property(t, unit, "WatchdogTimestampMonotonic")
	testbed.Await(t, "a ping of the watchdog", func() bool { return property(t, unit, "WatchdogTimestampMonotonic") != pinged })

	systemctl(t, "reload", unit)
	awaitProperty("StatusText", "reloaded")

	systemctl(t, "stop", unit)
	observer.AssertGone()
	if status, result := property(t, unit, "StatusText"), property(t, unit, "Result"); status != "finished" || result != "success" {
		t.Errorf("the stop cut the server short: status %q, result %q", status, result)
	}
}

func TestExampleCIRunner(t *testing.T) {
	needVM(t)
	const unit = "ci-runner.service"
	r := &run{Observer: testbed.Observe(t), t: t}
	r.write("runner", "#!/bin/sh\ncd "+r.Dir+prelude+`
		publish runner
		contain run --memory 64M -- setsid --wait `+hog+`
		echo $? >status
		contain ci --memory 300M -- sh -c 'touch small; until test -e done; do sleep 0.1; done' & small=$!
		await small
		hold='import time; b = b"x" * (220 << 20); open("held", "w"); time.sleep(100)'
		contain ci --memory 300M -- python3 -c "$hold" & large=$!
		await held
		contain ci --memory 300M -- `+hog+`
		wait $large; echo $? >>status
		touch done; wait $small; echo $? >>status
		contain run --pids 10 -- sh -c 'setsid sleep 100 & echo $! >new && mv new step.pid; wait'`)
	command(t, "useradd", "--create-home", "ci")
	command(t, "install", "-D", r.Path("runner"), "/opt/ci/runner")
	install(t, "/etc/systemd/system", unit)
	if limit := property(t, unit, "MemoryMax"); limit != "8589934592" {
		t.Errorf("the unit's limit is %s", limit)
	}
	systemctl(t, "set-property", "--runtime", unit, "MemoryMax=400M") // too little for two of the jobs
	systemctl(t, "start", unit)

	runner, step := r.groupOf("runner"), r.groupOf("step")
	if step.Parent() != runner || path.Base(string(runner.Parent())) != unit {
		t.Errorf("the step is in %s, and the runner in %s", step, runner)
	}
	expectFiles(t, runner, map[string]string{"pids.max": "4096"})
	expectFiles(t, step, map[string]string{"pids.max": "10"})
	if status := testbed.Read(t, r.Path("status")); status != "137\n137\n0" {
		t.Errorf("the job over its own limit, the largest job and the smallest ended with %q", status)
	}
	systemctl(t, "stop", unit)
	r.AssertGone()
	if result := property(t, unit, "Result"); result != "success" {
		t.Errorf("the service ended with %s", result)
	}
}

func TestServiceLimitHoldsOverAStepsOwn(t *testing.T) {
	needVM(t)
	_, launcher := service(t, "User=nobody", "Delegate=yes")
	step := testbed.Contain(t) + " run --memory 1G -- " + hog
	prepare(t, launcher, "--memory 64M", step).start().wait().expect(137, report.OOM, "limit of 64 MiB")
}
