//go:build unix

package core_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/contain/contain/internal/test/testbed"
)

// TestScripts runs the sessions in testdata. There, "status N CMD..." runs a
// command, and expects it to exit with N.
func TestScripts(t *testing.T) {
	path := filepath.Dir(testbed.Contain(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", path)
			env.Setenv("CONTAIN_STATE_DIR", filepath.Join(env.WorkDir, "state"))
			return nil
		},
		Deadline: time.Now().Add(4 * testbed.Patience()),
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				got := 0
				if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
					got = exit.ExitCode()
				}
				if strconv.Itoa(got) != args[0] {
					ts.Fatalf("exit status %d", got)
				}
			},
		},
	})
}
