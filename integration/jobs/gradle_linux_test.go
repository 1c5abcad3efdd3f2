package jobs

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

var gradle = flag.String("gradle", "", "the path of Gradle, for make test-runners")

// The first job leaves a daemon idle, and ends in the middle of the second one's build.
func TestGradleDaemonsStayInTheirJobs(t *testing.T) {
	if *gradle == "" {
		t.Skip("make test-runners GRADLE=PATH runs this")
	}
	if !inOwnNamespaces(t) {
		return
	}
	for call, passes := range map[string]bool{"run": false, "ci" + newOperator(t).flags: true} {
		u := newUser(t)
		u.env = append(u.env, "GRADLE_USER_HOME="+u.Path("home"), "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1")
		testbed.Check(t, os.WriteFile(u.Path("settings.gradle"), []byte(`if (new File(rootDir, "idle").exists()) {
			new File(rootDir, "building").createNewFile()
			while (!new File(rootDir, "finish").exists()) sleep 50
		}`), 0o644))
		start := func(script string) *exec.Cmd {
			job := u.command(append(strings.Fields(call+" --timeout 10m -- sh -c"), *gradle+" --offline --quiet help"+script)...)
			testbed.Start(t, job)
			return job
		}
		first := start(" && touch idle && until test -e building; do sleep 0.2; done")
		// A daemon can take longer to start than the tests' patience, so each wait has a timeout of its own.
		testbed.Check(t, u.command("run", "--timeout", "5m", "sh", "-c", "until test -e idle; do sleep 0.2; done").Run())
		second := start("")
		testbed.Check(t, first.Wait())
		u.Tell("finish")
		if err := second.Wait(); (err == nil) != passes {
			t.Errorf("under contain %s, the second job ended with %v", call, err)
		}
	}
}
