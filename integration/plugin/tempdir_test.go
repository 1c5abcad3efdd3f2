package plugin_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

func TestTempDirIsSetAndRemoved(t *testing.T) {
	fixture, o := testbed.Fixture(t), testbed.Observe(t)
	temp := setTempRoot(t, testbed.Dir(t))
	cmd := contain.Command(fixture, o.Dir, "env", "publish", "leader", "await", "go")
	output := contain.NewCapture(1 << 20)
	cmd.Env = append(cmd.Environ(), "FIRST=overridden")
	cmd.TempDirEnv, cmd.Stdout = []string{"FIRST", "SECOND"}, output
	testbed.Check(t, cmd.Start())
	o.Await("leader")
	made := entries(t, temp)
	if len(made) != 1 {
		t.Fatalf("want one directory, got %q", made)
	}
	dir := filepath.Join(temp, made[0])
	testbed.Check(t, os.MkdirAll(filepath.Join(dir, "a", "b"), 0o700))
	testbed.Check(t, os.WriteFile(filepath.Join(dir, "a", "b", "file"), nil, 0o400))
	o.Tell("go")
	testbed.Check(t, cmd.Wait())
	assertEmpty(t, temp)
	assertMentions(t, output.String(), fmt.Sprintf("%q", "FIRST="+dir), fmt.Sprintf("%q", "SECOND="+dir))
}

func TestTempDirOfFailedStart(t *testing.T) {
	fixture := testbed.Fixture(t)
	temp := setTempRoot(t, testbed.Dir(t))
	for mention, cmd := range map[string]*contain.Cmd{
		`"" is not the name`:    {Path: fixture, TempDirEnv: []string{"GOOD", ""}},
		`"A=B" is not the name`: {Path: fixture, TempDirEnv: []string{"A=B"}},
		"missing.exe":           {Path: filepath.Join(temp, "missing.exe"), TempDirEnv: []string{"GOOD"}},
	} {
		assertMentions(t, fmt.Sprint(cmd.Run()), mention)
		assertEmpty(t, temp)
	}
}
