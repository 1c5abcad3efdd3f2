package jobs

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/test/testbed"
)

var buildkiteAgent = flag.String("buildkite-agent", "", "the path of Buildkite's agent, for make test-runners")

// fakeAgent has the commands of the agent that contain runs.
const fakeAgent = `#!/bin/sh
case $1 in
bootstrap) exec sh -c "$BUILDKITE_COMMAND" ;;
--version) echo "buildkite-agent version $(cat "${0%/*}/version")" ;;
annotate) { echo "$3"; cat; } >annotation ;;
esac
`

func TestBuildkiteStandIn(t *testing.T) {
	t.Parallel()
	testBuildkite(t, func(u *user) {
		testbed.WriteProgram(u.t, u.Path("buildkite-agent"), []byte(fakeAgent))
	})
}

// A job that ignores the stop signal is killed when the agent's grace ends, whatever the job has asked for.
func TestBuildkiteTakesTheAgentsGrace(t *testing.T) {
	t.Parallel()
	const three, four = "BUILDKITE_SIGNAL_GRACE_PERIOD_SECONDS=", "BUILDKITE_CANCEL_SIGNAL_TIMEOUT="
	for name, c := range map[string]struct {
		version, env, command string
		killed                bool
	}{
		"longer than the default": {"4.0.0", four + "60s", "trap 'sleep 5.5; exit 7' TERM", false},
		"a job under 3 sets 4's":  {"3.133.1", three + "1 " + four + "1h", "trap '' TERM", true},
		"a job under 4 sets 3's":  {"4.0.0", four + "1s " + three + "3600", "trap '' TERM", true},
		"and sets it too short":   {"3.133.1", three + "60 " + four + "1ms", "trap 'sleep 0.2; exit 7' TERM", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			testbed.WriteProgram(t, u.Path("buildkite-agent"), []byte(fakeAgent))
			testbed.Check(t, os.WriteFile(u.Path("version"), []byte(c.version), 0o600))
			u.env = append(append(u.env, strings.Fields(c.env)...), "BUILDKITE_BIN_PATH="+u.Dir, "BUILDKITE_COMMAND="+c.command+"; fixture . publish step hang & wait")
			job := u.command(strings.Fields("ci buildkite" + newOperator(t).flags)...)
			testbed.Start(t, job)
			u.Await("step")
			testbed.Check(t, job.Process.Signal(syscall.SIGTERM))
			_ = testbed.Within(t, "the job", job.Wait)
			if status := testbed.Status(job.ProcessState); (status != 7) != c.killed {
				t.Errorf("the job ended with %d", status)
			}
		})
	}
}

func TestBuildkiteVariablesCannotWidenTheSandbox(t *testing.T) {
	t.Parallel()
	u, home, flags := newUser(t), testbed.Dir(t), newOperator(t).flags
	policy := testbed.Dir(t) + "/policy.toml"
	testbed.Check(t, os.WriteFile(policy, []byte("read = [\"~/\"]\n"), 0o600))
	testbed.Check(t, os.WriteFile(home+"/secret", nil, 0o666))
	u.env = append(u.env, "HOME="+home, "TMPDIR=/nowhere", "KEPT=yes")
	if r := u.contain("ci buildkite"+flags+"--clear-env --env KEPT --policy "+policy+" -- /bin/sh -c", "echo $KEPT; cat "+home+"/secret"); r.status != 1 || r.out != "yes" {
		t.Errorf("reading the job's idea of a home directory: %+v", r)
	}
	u.must("ci" + flags + "--sandbox -- /bin/true") // which would fail to make its directory in the job's TMPDIR
	u.refused("variables that a job can set", "ci buildkite"+flags+"--profile dev -- /bin/true")
}

// The agent's service is played by a server on the loopback of a network namespace that has nothing else.
func TestBuildkiteAgent(t *testing.T) {
	if *buildkiteAgent == "" {
		t.Skip("make test-runners runs this")
	}
	if !inOwnNamespaces(t) {
		return
	}
	testBuildkite(t, func(u *user) {
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var annotation struct{ Style, Body string }
			if r.URL.Path == "/jobs/j/annotations" && json.NewDecoder(r.Body).Decode(&annotation) == nil {
				_ = os.WriteFile(u.Path("annotation"), []byte(annotation.Style+"\n"+annotation.Body), 0o600)
			}
			fmt.Fprint(w, "{}")
		}))
		u.t.Cleanup(service.Close)
		testbed.Check(u.t, os.Symlink(*buildkiteAgent, u.Path("buildkite-agent")))
		for name, value := range map[string]string{
			"AGENT_ENDPOINT": service.URL, "AGENT_ACCESS_TOKEN": "made-up", "AGENT_NAME": "a", "AGENT_NO_JOB_API": "true", "BOOTSTRAP_PHASES": "command",
			"JOB_ID": "j", "REPO": ".", "COMMIT": "HEAD", "BRANCH": "main", "ORGANIZATION_SLUG": "o", "PIPELINE_SLUG": "p", "PIPELINE_PROVIDER": "none",
			"BUILD_PATH": u.Dir, "BUILD_CHECKOUT_PATH": u.Dir, "SOCKETS_PATH": u.Dir,
		} {
			u.env = append(u.env, "BUILDKITE_"+name+"="+value)
		}
	})
}

// inOwnNamespaces reports whether the test has network, mount and IPC namespaces of its own. If not, it has been run again in them.
func inOwnNamespaces(t testing.TB) bool {
	const marker = "CONTAIN_TEST_OWN_NETWORK"
	if os.Getenv(marker) == "" {
		testbed.NeedMounts(t) // which builds the fixture
		_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
		cmd := exec.Command(os.Args[0], "-test.v", "-test.parallel=2", "-test.run=^"+t.Name()+"$/"+subtests, "-test.bench=^"+t.Name()+"$", "-test.benchtime=10x",
			"-buildkite-agent", *buildkiteAgent, "-gitlab-runner", *gitLabRunner, "-gradle", *gradle)
		cmd.Env = append(os.Environ(), marker+"=1", "CONTAIN_TEST_BIN="+filepath.Dir(testbed.Contain(t)))
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWIPC}
		output, err := cmd.CombinedOutput()
		t.Logf("%s", output)
		testbed.Check(t, err)
		return false
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	testbed.Check(t, err)
	defer unix.Close(socket)
	loopback, err := unix.NewIfreq("lo")
	testbed.Check(t, err)
	loopback.SetUint16(unix.IFF_UP)
	testbed.Check(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback))
	return true
}

// testBuildkite starts contain as the agent starts its bootstrap, and signals its group as the agent does.
func testBuildkite(t *testing.T, installAgent func(*user)) {
	op := newOperator(t)
	for name, c := range map[string]struct {
		flags, last string
		signal      syscall.Signal
		status      int // 0 for any failure
		log, style  string
	}{
		"exit":   {last: "exit 3", status: 3, log: "+++ contain: warning\ncontain: the job leaked 1 process: fixture", style: "warning"},
		"limit":  {flags: "--cpu-time 1s", last: "spin 100s", status: 124, log: "+++ contain: error\ncontain: the job used up its CPU time", style: "error"},
		"cancel": {signal: syscall.SIGTERM, log: "contain: the job was stopped"},
		"kill":   {signal: syscall.SIGKILL},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			installAgent(u)
			u.env = append(append(u.env, hostile...), "BUILDKITE_SIGNAL_GRACE_PERIOD_SECONDS=1", "BUILDKITE_BIN_PATH="+u.Dir,
				"BUILDKITE_COMMAND=fixture "+u.Dir+" call [ daemon [ ignore TERM publish leak hang ] ] publish step await go "+c.last)
			cmd := u.command(strings.Fields("ci buildkite" + op.flags + c.flags)...)
			var log strings.Builder
			cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &log, &log, &syscall.SysProcAttr{Setsid: true}
			testbed.Start(t, cmd)
			u.Await("leak")
			u.Await("step")
			if c.signal == 0 {
				u.Tell("go")
			} else {
				testbed.Check(t, syscall.Kill(-cmd.Process.Pid, c.signal)) // our unreaped child leads it
			}
			_ = testbed.Within(t, "the job", cmd.Wait)
			if c.signal == syscall.SIGKILL {
				u.AwaitGone()
				return
			}
			u.AssertGone()
			status := testbed.Status(cmd.ProcessState)
			if !strings.Contains(log.String(), c.log) || !strings.Contains(log.String(), "of CPU") || status == 0 || (c.status != 0 && status != c.status) {
				t.Errorf("status %d, and the log:\n%s", status, &log)
			}
			if u.Has("annotation") != (c.style != "") {
				t.Fatalf("the build has an annotation: %t; the log is:\n%s", u.Has("annotation"), &log)
			}
			if c.style == "" {
				return
			}
			if text := testbed.Read(t, u.Path("annotation")); !strings.HasPrefix(text, c.style+"\n") || !strings.Contains(text, "- `fixture (pid") {
				t.Errorf("the annotation is %q", text)
			}
		})
	}
}
