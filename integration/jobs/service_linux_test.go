package jobs

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestSignalAndRestart(t *testing.T) {
	inEach(t, func(t *testing.T, u *user, flags string) {
		const script = `trap 'echo hup' HUP; trap 'echo bye; rm up; exit' INT; echo "hello $WHO $(basename $PWD)" | od -An -c | tr -d ' \n'; echo; touch up; while :; do sleep 0.02; done 2>&-`
		u.must("start --name web --env WHO=\xff --stop-signal INT --stop-target leader --events events --ready-log", append([]string{"hello"}, append(strings.Fields(flags), "sh", "-c", script)...)...)
		hello := u.must("logs web")
		u.must("signal web HUP")
		testbed.Await(t, "the signal", func() bool { return strings.HasSuffix(u.must("logs web"), "hup") })
		if r := u.finish(u.shell("cd / && contain restart web && contain stop web")); r != (result{}) {
			t.Fatalf("restart: %+v", r)
		}
		if got, want := u.must("logs web"), hello+"\nhup\nbye\n"+hello+"\nbye"; got != want || !strings.Contains(hello, "377") {
			t.Errorf("the log is %q, want %q", got, want)
		}
		if events := testbed.Read(t, u.Path("events")); strings.Count(events, `"event":"ready"`) != 1 {
			t.Errorf("the events are %s", events)
		}
		u.must("restart web") // although it has ended
		u.must("stop web")
	})
}

func TestStopWaitAndLogs(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.must("start --name db --ready-log db-up", u.Argv("on TERM [ say db-down exit 0 ] say db-up hang")...)
	u.must("start --name server --ready-log server-up", u.Argv("on TERM [ pause 100ms say server-down pause 5ms exit 0 ] pause 5ms say server-up hang")...)
	u.must("start --name broken", u.Argv("exit 3")...)
	u.must("run --name foreground true")
	if r := u.contain("wait --timeout 10ms db"); r.status != 124 || u.contain("wait --timeout 1m broken").status != 3 {
		t.Errorf("wait --timeout: %+v", r)
	}
	follower := u.command("logs", "-f", "db", "server")
	var followed strings.Builder
	follower.Stdout = &followed
	testbed.Start(t, follower)
	if r := u.contain("stop --in-order --if-exists server nothing broken db"); r != (result{0, "", "contain: broken had already failed (exit status 3)"}) {
		t.Errorf("stop: %+v", r)
	}
	const want = "db     | db-up\nserver | server-up\nserver | server-down\ndb     | db-down"
	testbed.Check(t, testbed.Within(t, "logs -f", follower.Wait))
	if got := u.must("logs --all"); got != want || followed.String() != want+"\n" {
		t.Errorf("got\n%s\nand, following,\n%s", got, &followed)
	}
	if got := u.must("logs -t -n 1 db"); !regexp.MustCompile(`^20\d\d-\d\d-\d\dT[\d:.]{12}Z db-down$`).MatchString(got) {
		t.Errorf("got %q", got)
	}
	u.must("logs --if-exists nothing")
	u.refused("nothing: no such workload", "logs db nothing")
}

func TestANestedServiceKeepsItsOwnEnding(t *testing.T) {
	t.Parallel()
	const service = "contain start --name inner --ready-log up --stop-signal INT --stop-target leader --grace 1m fixture . " +
		"child [ on INT [ say child-INT exit 0 ] on TERM [ say child-TERM ] touch child hang ] await child on TERM [ say TERM ] "
	for _, backend := range []string{"auto", "subreaper"} {
		for name, c := range map[string]struct{ grace, handler, log string }{
			"in time":  {"1m", "on INT [ pause 50ms say INT exit 0 ]", "up\nINT\nchild-INT"},
			"too slow": {"1s", "on INT [ say INT ]", "up\nINT"},
		} {
			t.Run(backend+"/"+name, func(t *testing.T) {
				t.Parallel()
				u := newUser(t)
				u.env = append(u.env, "CONTAIN_BACKEND="+backend)
				u.must("start --name outer --ready-log done --grace "+c.grace+" sh -c", service+c.handler+" publish inner say up hang; echo done; exec sleep 100")
				u.Await("inner")
				u.must("stop outer")
				u.AssertGone()
				if log, r := u.must("logs inner"), u.contain("wait --json inner"); log != c.log || !strings.Contains(r.out, `"reason": "canceled"`) {
					t.Errorf("the log is %q, want %q; it ended with %+v", log, c.log, r)
				}
			})
		}
	}
}

func TestGCFindsAWorkloadWhoseStateWasDeleted(t *testing.T) {
	t.Parallel()
	parent := " --cgroup-parent " + string(testbed.Cgroup(t)) + " "
	wiped, other := newUser(t), newUser(t)
	wiped.must("start --name web"+parent, wiped.Argv("detached [ publish escapee hang ] hang")...)
	other.must("start --name web"+parent, other.Argv("publish bystander hang")...)
	wiped.Await("escapee")
	bystander := other.Await("bystander")
	testbed.Check(t, os.RemoveAll(wiped.state))
	if got := wiped.must("gc" + parent); got != "ended web, whose state directory was deleted" || bystander.Exited() {
		t.Errorf("gc said %q; the bystander is dead: %t", got, bystander.Exited())
	}
	wiped.AssertGone()
}

func TestAdopt(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	parent := " --cgroup-parent " + string(testbed.Cgroup(t)) + " "
	elders := testbed.Observe(t)
	elders.Dir = u.Dir
	u.Play("detached [ publish elder hang ] publish adopted await go call [ daemon [ publish escapee hang ] ] await exit")
	elder, pid := elders.Await("elder"), strconv.Itoa(elders.Await("adopted").PID)
	u.refused("needs a cgroup", "start --name job --backend subreaper --adopt "+pid)
	u.refused("cannot be adopted", "start --name job --adopt 1")
	u.must("start --name job --report report --adopt " + pid + parent)
	u.refused("belongs to another workload", "start --name thief --adopt "+pid+parent)
	u.Tell("go")
	escapee := u.Await("escapee")
	u.must("exec job true")
	u.Tell("exit")
	u.must("wait job")
	if r := testbed.ReadReport(t, u.Path("report")); !escapee.Exited() || elder.Exited() || r.Reason != report.Exit || r.LeftoverCount != 1 || r.ExitCode != nil {
		t.Errorf("the escapee is dead: %t; the elder is: %t; the report is %+v", escapee.Exited(), elder.Exited(), r)
	}
}

func TestStopSparesAnAdoptedLeader(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.Play("on TERM [ touch signalled exit 0 ] publish adopted await go call [ daemon [ publish step hang ] ] await exit touch finished")
	pid := strconv.Itoa(u.Await("adopted").PID)
	u.must("start --name job --stop-target others --grace 1m --adopt " + pid + " --cgroup-parent " + string(testbed.Cgroup(t)))
	u.Tell("go")
	step, stop := u.Await("step"), u.command("stop", "job")
	testbed.Start(t, stop)
	testbed.Await(t, "the step to end", step.Exited)
	u.Tell("exit")
	testbed.Check(t, testbed.Within(t, "the stop", stop.Wait))
	if u.Has("signalled") || !u.Has("finished") {
		t.Error("the leader was not left to finish")
	}
}

func TestEightyColumns(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, command := range regexp.MustCompile(`(?m)^  ([a-z]+) `).FindAllStringSubmatch("  help \n"+u.must("help"), -1) {
		for line := range strings.Lines(u.must("help") + "\n" + u.contain("help "+command[1]).out) {
			if len([]rune(line)) > 81 {
				t.Errorf("help %s: %q", command[1], line)
			}
		}
	}
	long := strings.Repeat("n", 64)
	u.must("start --name "+long, u.Argv("hang")...)
	if table := u.must("run --pty -- sh -c", "stty cols 80; NO_COLOR=1 contain ps"); !strings.Contains(table, long+" ") || regexp.MustCompile(`[^\r\n]{81}`).MatchString(table) {
		t.Errorf("ps shortens a name, or does not fit:\n%s", table)
	}
	u.must("start --name many --ready-log up", u.Argv("repeat 12 [ listen port ] say up hang")...)
	if table := u.must("ps"); !regexp.MustCompile(` \d+,\d+,\+10 `).MatchString(table) {
		t.Errorf("ps lists every port:\n%s", table)
	}
	u.refused(`did you mean "start"?`, "satrt")
}
