package diagnosis

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// escape leaves a detached process behind a hook, and waits until the test has seen it
// or has cleaned it up, so that a hook which nobody ends does not outlive a failed test.
const escape = `setsid sh -c 'echo $$ >e; mv e escapee.pid; exec sleep 100' & until [ -e seen ] || ! kill -0 $! 2>&-; do sleep 0.01; done; `

func TestBeforeStop(t *testing.T) {
	t.Parallel()
	const heavy = python + ` -c 'b"x" * (80 << 20)'; `
	for _, backend := range []string{"auto", "subreaper", "pgroup"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			hook := `echo $CONTAIN_PIDS >>pids; echo from the hook; ` + heavy + escape + "exit 3"
			r := prepare(t, []string{"--backend", backend, "--timeout", margin, "--summary", "summary.md", "--before-stop", hook}, "sh", "-c",
				`(setsid sh -c 'echo $$ >d; mv d detached.pid; exec sleep 100' &); echo $$ >l; mv l leader.pid; exec sleep 100`).asCaller().start()
			leader, detached := r.Await("leader"), r.Await("detached")
			r.Await("escapee")
			if leader.Exited() || detached.Exited() {
				t.Error("the workload was stopped before the hook had ended")
			}
			r.Tell("seen")
			r.wait(124)
			got, want := strings.Fields(r.read("pids")), []string{strconv.Itoa(leader.PID), strconv.Itoa(detached.PID)}
			if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
				t.Errorf("CONTAIN_PIDS was %v, want %v once", got, want)
			}
			wantText(t, r.stderr, "from the hook\n", "--before-stop exited with status 3")
			largest := r.report.Usage.MaxRSS
			if r.report.Reason != report.Timeout || r.report.TreeCount != 2 || (largest != nil && *largest > 60<<20) || strings.Contains(r.read("summary.md"), "python") {
				t.Errorf("the hook shows in the result: %s", r.read("report.json"))
			}
		})
	}
}

func TestHookIsBounded(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"subreaper", "pgroup"} {
		for ending, limit := range map[string]string{"its limit": margin, "a request": "1h", "the host's death": "1h"} {
			t.Run(backend+"/"+ending, func(t *testing.T) {
				t.Parallel()
				r := prepare(t, []string{"--backend", backend, "--timeout", "50ms", "--before-stop", "trap '' TERM; " + escape, "--before-stop-timeout", limit}, "sleep", "100").start()
				r.Await("escapee")
				switch ending {
				case "a request":
					r.cmd.Process.Signal(syscall.SIGTERM)
					r.wait(124)
				case "the host's death":
					r.cmd.Process.Kill()
					r.cmd.Wait()
					r.report = testbed.AwaitReport(t, r.Path("report.json"))
					r.AssertGone()
				default:
					wantText(t, r.wait(124).stderr, "--before-stop was cut short")
				}
				if r.report.Reason != report.Timeout || !r.report.BeforeStop.CutShort {
					t.Error(r.read("report.json"))
				}
			})
		}
	}
}

func TestHookRunsOnlyAfterATimeout(t *testing.T) {
	t.Parallel()
	r := prepare(t, []string{"--timeout", "1h", "--before-stop", "touch ran"}, "sh", "-c", "sleep 100 & exit 2").start().wait(2)
	if r.Has("ran") || r.report.BeforeStop != nil {
		t.Error("it ran")
	}
	wantText(t, begin(t, "--before-stop true", "true").wait(125).stderr, "only after a timeout")
	r = prepare(t, []string{"--timeout", "50ms", "--before-stop", "kill -KILL $CONTAIN_PIDS"}, "sleep", "100").start().wait(124)
	if r.report.Reason != report.Timeout {
		t.Errorf("the hook made the reason %s", r.report.Reason)
	}
}

func TestStacksRecipe(t *testing.T) {
	t.Parallel()
	need(t, python, "node", "java", "jstack")
	recipe, _ := filepath.Abs("../../examples/stacks.sh")
	sources := testbed.Dir(t)
	for name, text := range map[string]string{
		"a.py":      prelude + "def stuck_in_python(): publish('python'); hang()\nstuck_in_python()",
		"a.js":      `function stuckInNode() { require("fs").writeFileSync("node.pid", ""); for (;;); } require("os").setPriority(5); stuckInNode()`,
		"Hang.java": `class Hang { static void stuckInJava() throws Exception { new java.io.File("java.pid").createNewFile(); Thread.sleep(100000); } public static void main(String[] a) throws Exception { stuckInJava(); } }`,
	} {
		testbed.Check(t, os.WriteFile(filepath.Join(sources, name), []byte(text), 0o644))
	}
	// It talks until all four are stuck. The shell would have a job in the background ignore INT and QUIT.
	workload := script(t, fmt.Sprintf(`
for argv in [[sys.executable, "%[1]s/a.py"], ["node", "%[1]s/a.js"], ["java", "%[1]s/Hang.java"], [%[2]q, ".", "publish", "go", "hang"]]: subprocess.Popen(argv)
while not all(os.path.exists(n + ".pid") for n in ["python", "node", "java", "go"]): print(flush=True); time.sleep(0.1)
os.execvp("sleep", ["sleep", "100"])`, sources, testbed.Fixture(t)))
	r := prepare(t, []string{"--idle-timeout", margin, "--before-stop", recipe}, workload...).asCaller()
	r.cmd.Env = append(r.cmd.Env, "PYTHONFAULTHANDLER=1", "NODE_OPTIONS=--trace-sigint")
	r.start().wait(124)
	for _, frame := range []string{"in stuck_in_python", "at stuckInNode", "at Hang.stuckInJava", "main.(*script).portableStep"} {
		wantText(t, r.stderr, frame)
	}
}

func TestHookDoesNotShareTheGrace(t *testing.T) {
	t.Parallel()
	r := prepare(t, []string{"--backend", "pgroup", "--timeout", "50ms", "--grace", "1h", "--stop-signal", "CONT", "--before-stop", escape, "--before-stop-timeout", margin},
		"sh", "-c", "echo $$ >l; mv l leader.pid; exec sleep 100").start()
	escapee, leader := r.Await("escapee"), r.Await("leader")
	testbed.Await(t, "the hook to be killed", escapee.Exited)
	if leader.Exited() {
		t.Error("the workload had no grace")
	}
	leader.Kill()
	r.wait(124)
}
