package named_test

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

const withEscapee = "detached [ publish escapee hang ] publish leader hang"

func TestStopEndsEverything(t *testing.T) {
	u := newUser(t)
	reportPath := u.Path("report.json")
	u.ok(u.fixture("start --name web --grace 1 --report "+reportPath, withEscapee)...) // so it holds no pipe
	leader, _ := u.Await("leader"), u.Await("escapee")
	if w := u.list(); len(w) != 1 || w[0].Name != "web" || w[0].State != named.Running || len(w[0].Processes) < 2 || *w[0].PID != leader.PID {
		t.Fatalf("ps: %+v", w)
	}
	u.ok("stop", "web")
	u.AssertGone()
	if data, err := os.ReadFile(reportPath); err != nil || !bytes.Contains(data, []byte(`"canceled"`)) {
		t.Errorf("report: %s, %v", data, err)
	}
	u.ok("stop", "web")
	if w := u.list(); len(w) != 0 || !strings.Contains(u.ok("ps", "--all"), "ended (canceled)") {
		t.Errorf("ps after the stop: %+v", w)
	}
	u.ok(u.fixture("start --name web", "exit 0")...)
}

func TestStopAll(t *testing.T) {
	u := newUser(t)
	u.ok("stop", "--all")
	u.ok(u.fixture("start --name started --grace 1", "publish started hang")...)
	keep := u.command(u.fixture("run --leftovers keep --grace 1", "detached [ publish kept hang ] await kept.pid")...)
	if err := testbed.Within(t, "the run", keep.Run); err != nil { // with no pipes, which the leftover would hold
		t.Fatal(err)
	}
	u.Await("started")
	u.Await("kept")
	if w := u.list(); len(w) != 2 || !strings.HasPrefix(w[0].Name, "fixture") {
		t.Fatalf("ps: %+v", w)
	}
	u.ok("stop", "--all")
	u.AssertGone()
}

func TestRunWithAName(t *testing.T) {
	u := newUser(t)
	_, done := u.begin(u.fixture("run --name build --grace 1", withEscapee)...)
	u.Await("leader")
	u.Await("escapee")
	u.wantState("build", named.Running)
	u.want(125, u.fixture("run --name build", "touch ran"), "a running workload has that name")
	u.want(125, []string{"logs", "build"}, "no log")
	u.ok("stop", "build")
	u.AssertGone()
	if got := testbed.Receive(t, "the end of the run", done); got.status == 0 || u.Has("ran") {
		t.Errorf("%+v; the second ran: %v", got, u.Has("ran"))
	}
}

func TestWait(t *testing.T) {
	u := newUser(t)
	u.ok(u.fixture("start --name job", "publish leader await go exit 7")...)
	u.Await("leader")
	_, early := u.begin("wait", "job")
	u.Tell("go")
	u.check(testbed.Receive(t, "the wait", early), 7)
	u.AssertGone()
	u.wantEnding("job", 7, report.Exit)

	for _, test := range []struct {
		flags, script string
		status        int
		reason        report.Reason
	}{
		{"--timeout 50ms", "hang", 124, report.Timeout},
		{"--idle-timeout 50ms", "hang", 124, report.Idle},
		{"--leftovers fail --linger 0", "child [ touch left hang ] await left", 123, report.Exit},
	} {
		u.ok(u.fixture("start --name job --grace 0 "+test.flags, test.script)...)
		u.wantEnding("job", test.status, test.reason)
	}
}

func TestLease(t *testing.T) {
	u := newUser(t)
	u.ok(u.fixture("start --name shell", "publish shell await go")...)
	u.ok(u.fixture("start --name web --grace 0 --lease-pid "+strconv.Itoa(u.Await("shell").PID), withEscapee)...)
	u.Await("escapee")
	u.Tell("go")
	u.wantEnding("web", 125, report.LeaseLost)
	u.AwaitGone()
}

func TestOneOfRacingStartsWins(t *testing.T) {
	u := newUser(t)
	var racers []<-chan outcome
	for i := range 20 {
		_, done := u.begin(u.fixture("start --name web", "touch ran"+strconv.Itoa(i)+" publish winner hang")...)
		racers = append(racers, done)
	}
	winners := 0
	for _, done := range racers {
		if got := testbed.Receive(t, "a start", done); got.status == 0 {
			winners++
		} else {
			u.check(got, 125, "a running workload has that name")
		}
	}
	u.Await("winner")
	if ran, _ := filepath.Glob(u.Path("ran*")); winners != 1 || len(ran) != 1 {
		t.Errorf("%d starts succeeded, and these ran: %v", winners, ran)
	}
}

func TestBadInput(t *testing.T) {
	u := newUser(t)
	for flags, text := range map[string]string{
		"":                                   "needs --name",
		"--name ../x":                        "invalid name",
		"--name a --ready-port 70000":        "want a port",
		"--name a --ready-log (":             "missing closing )",
		"--name a --ready-http localhost:80": "readiness URL",
		"--name a --ready-http ftp://[::1]":  "readiness URL",
		"--name a --ready-timeout 5":         "no effect",
		"--name a --log-limit 5":             "log limit",
	} {
		u.want(125, u.fixture("start "+flags, "touch ran"), text)
	}
	u.want(127, []string{"start", "--name", "a", u.Path("missing")}, "missing")
	for line, text := range map[string]string{
		"stop": "names or --all", "stop --all a": "names or --all", "stop a": "no such workload", "wait ../x": "invalid name",
		"logs --tail -1 a": "number of lines", "tree": "one workload", "pause a": "no such workload", "ps a": "no such workload", "gc a": "no arguments",
		"completion csh": "bash, zsh and fish",
	} {
		u.want(125, strings.Fields(line), text)
	}
	if u.Has("ran") || strings.Count(u.ok("ps", "--all"), "\n") != 1 {
		t.Error("a refused start ran, or left a record")
	}
}

func TestDamagedRecordHidesNothing(t *testing.T) {
	u := newUser(t)
	u.ok(u.fixture("start --name a --grace 1", "publish a hang")...)
	u.ok(u.fixture("start --name b", "hang")...)
	u.Await("a")
	os.WriteFile(u.file("a", "record"), []byte(`{"version":1,"comm`), 0o600)
	if w := u.list(); len(w) != 2 || w[0].Error == nil || w[1].Error != nil || w[1].State != named.Running {
		t.Fatalf("ps: %+v", w)
	}
	u.want(0, []string{"ps"}, "damaged")
	u.ok("stop", "a")
	u.AssertGone()
}

func TestEnvironmentIsNotStored(t *testing.T) {
	u := newUser(t)
	u.env = append(u.env, "TOKEN=canary-7f3a")
	u.ok(u.fixture("start --name a", "say hello")...)
	u.ok("wait", "a")
	var stored []byte
	filepath.WalkDir(u.state, func(path string, entry fs.DirEntry, _ error) error {
		if entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			stored = append(stored, data...)
		}
		return nil
	})
	if !bytes.Contains(stored, []byte("hello")) || bytes.Contains(stored, []byte("canary")) {
		t.Errorf("stored: %s", stored)
	}
}

func TestLogs(t *testing.T) {
	u := newUser(t)
	u.ok(u.fixture("start --name a", "say one warn two say three")...)
	u.ok("wait", "a")
	for flags, want := range map[string]string{"": "one\ntwo\nthree\n", "--tail 2": "two\nthree\n", "-f -n 1": "three\n", "--tail 0": ""} {
		if got := u.ok(strings.Fields("logs a " + flags)...); got != want {
			t.Errorf("logs %s: got %q, want %q", flags, got, want)
		}
	}
}

func TestFollowAcrossTheCap(t *testing.T) {
	u := newUser(t)
	u.ok(u.fixture("start --name a --log-limit 4K", "say first await 1 flood 100000 say middle await 2 flood 100000 say last")...)
	follow := u.command("logs", "-f", "a")
	output, _ := follow.StdoutPipe()
	if err := follow.Start(); err != nil {
		t.Fatal(err)
	}
	defer follow.Process.Kill()
	lines := bufio.NewScanner(output)
	for i, want := range []string{"first", "middle", "last"} {
		err := testbed.Within(t, "the line "+want, func() error {
			for lines.Scan() {
				if strings.HasSuffix(lines.Text(), want) {
					return nil
				}
			}
			return io.ErrUnexpectedEOF
		})
		if err != nil {
			t.Fatalf("%s: %v", want, err)
		}
		u.Tell(strconv.Itoa(i + 1))
	}
	if err := testbed.Within(t, "the end of the following", follow.Wait); err != nil {
		t.Error(err)
	}
	if kept := u.ok("logs", "a"); len(kept) > 4096 || len(kept) < 3584 || !strings.HasSuffix(kept, "last\n") {
		t.Errorf("the log holds %d bytes", len(kept))
	}
}

func TestFromGo(t *testing.T) {
	u, ctx := newUser(t), t.Context()
	t.Setenv("CONTAIN_STATE_DIR", u.state)
	command := func() *contain.Cmd {
		cmd := contain.Command(testbed.Fixture(t), u.Dir, "publish", "leader", "say", "up", "hang")
		cmd.Name, cmd.Detach, cmd.Ready = "api", true, &contain.Readiness{Log: regexp.MustCompile("up")}
		return cmd
	}
	if err := command().Start(); err != nil {
		t.Fatal(err)
	}
	u.Await("leader")
	if err := command().Start(); !errors.Is(err, fs.ErrExist) {
		t.Errorf("second start: %v", err)
	}
	var log strings.Builder
	if err := named.Logs(ctx, &log, "api", named.LogsOptions{}); err != nil || log.String() != "up\n" {
		t.Errorf("log %q, %v", &log, err)
	}
	if w, err := named.Kill(ctx, "api"); err != nil || w.Report.Reason != report.Canceled || !w.Report.Killed {
		t.Errorf("kill: %+v, %v", w, err)
	}
	u.AssertGone()
	if _, err := named.Inspect(ctx, "other"); !errors.Is(err, named.ErrNoWorkload) || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("unknown name: %v", err)
	}
}

// The doctor is right if contain run agrees with it.
func TestDoctor(t *testing.T) {
	u := newUser(t)
	var diagnosis struct {
		Backend  string
		Findings []struct {
			Kind, Name, Detail string
			Available          bool
		}
	}
	u.decode(u.ok("doctor", "--json"), &diagnosis)
	flags := map[string]string{"memory": " 1G", "cpus": " 1", "pids": " 1000", "cpu-time": " 60", "allow-host": " localhost --sandbox"}
	compared := 0
	for _, finding := range diagnosis.Findings {
		flag := "--" + finding.Name + flags[finding.Name]
		if finding.Kind == "backend" {
			flag = "--backend " + finding.Name
		} else if finding.Kind != "limit" && finding.Kind != "isolation" {
			continue
		}
		compared++
		if got := u.try(u.fixture("run "+flag, "exit 0")...); (got.status == 0) != finding.Available || (!finding.Available && finding.Detail == "") {
			t.Errorf("%+v, but run %s gave %+v", finding, flag, got)
		}
	}
	if compared < 7 || diagnosis.Backend == "" || strings.Count(u.ok("ps", "--all"), "\n") != 1 {
		t.Errorf("it found too little, or left a record: %+v", diagnosis)
	}
}
