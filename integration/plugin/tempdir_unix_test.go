//go:build unix

package plugin_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

// shell returns a command whose script finds its temporary directory in $T.
func shell(script string, args ...string) *contain.Cmd {
	cmd := contain.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.TempDirEnv = []string{"T"}
	return cmd
}

func TestTempDirRemovalStaysInside(t *testing.T) {
	outside := testbed.Dir(t)
	testbed.Check(t, os.WriteFile(filepath.Join(outside, "precious"), nil, 0o600))
	temp := setTempRoot(t, testbed.Dir(t))
	for _, script := range []string{
		`mkdir -p "$T/a/b"; ln -s "$1" "$T/a/b/link"; chmod 0 "$T/a/b" "$T/a" "$T"`,
		`rmdir "$T"; ln -s "$1" "$T"`,
		`rmdir "$T"`,
	} {
		assertOutput(t, shell(script, outside), "")
		assertEmpty(t, temp)
		if info, err := os.Stat(outside); err != nil || info.Mode().Perm() != 0o777 || len(entries(t, outside)) != 1 {
			t.Errorf("%s: the directory outside was changed", script)
		}
	}
}

func TestTempDirBelongsToTheLeader(t *testing.T) {
	testbed.NeedRoot(t)
	temp := setTempRoot(t, testbed.Dir(t))
	cmd := shell(`touch "$T/file"; ls -ld "$T" | cut -c1-10`)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: testbed.Nobody, Gid: testbed.Nobody}}
	assertOutput(t, cmd, "drwx------\n")
	assertEmpty(t, temp)
}

func TestTempDirIsNewForEachUseOfAPool(t *testing.T) {
	temp := setTempRoot(t, testbed.Dir(t))
	pool := contain.NewPool(1)
	defer pool.Close()
	for range 2 {
		cmd := shell(`ls -A "$T"; touch "$T/file"`)
		cmd.Pool = pool
		assertOutput(t, cmd, "")
		assertEmpty(t, temp)
	}
}

func TestTempDirLastsAsLongAsKeptProcesses(t *testing.T) {
	fixture, o := testbed.Fixture(t), testbed.Observe(t)
	temp := setTempRoot(t, testbed.Dir(t))
	cmd := shell(`"$1" "$2" publish daemon await go &`, fixture, o.Dir)
	cmd.TempDirLink, cmd.Leftovers = filepath.Join(temp, "link"), contain.KeepLeftovers
	testbed.Check(t, cmd.Run())
	o.Await("daemon")
	testbed.Check(t, os.WriteFile(filepath.Join(cmd.TempDirLink, "file"), nil, 0o600))
	o.Tell("go")
	testbed.Await(t, "the directory and its link to go", func() bool { return len(entries(t, temp)) == 0 })
}

func TestTempDirGoesWhenTheSupervisorIsKilled(t *testing.T) {
	fixture, o := testbed.Fixture(t), testbed.Observe(t)
	temp := setTempRoot(t, testbed.Dir(t))
	cmd := shell(`echo $PPID >"$2/parent"; exec "$1" "$2" publish leader hang`, fixture, o.Dir)
	cmd.TempDirLink = filepath.Join(temp, "link")
	testbed.Check(t, cmd.Start())
	o.Await("leader")
	parent, err := os.ReadFile(o.Path("parent"))
	testbed.Check(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(parent)))
	testbed.Check(t, err)
	o.Watch("supervisor", pid).Kill()
	assertMentions(t, fmt.Sprint(testbed.Within(t, "the rescue", cmd.Wait)), "lost its supervisor")
	assertEmpty(t, temp)
}

func TestTempDirLinkLeadsToTempDir(t *testing.T) {
	temp := setTempRoot(t, testbed.Dir(t))
	t.Chdir(temp)
	cmd := shell(`test "$(readlink link)" = "$T"`)
	cmd.TempDirLink = "link"
	assertOutput(t, cmd, "")
	assertEmpty(t, temp)
}

func TestTempDirLinkDestroysNothing(t *testing.T) {
	dir := testbed.Dir(t)
	testbed.Check(t, os.Mkdir(filepath.Join(dir, "full"), 0o700))
	testbed.Check(t, os.WriteFile(filepath.Join(dir, "full", "file"), nil, 0o600))
	testbed.Check(t, os.Symlink("full", filepath.Join(dir, "link")))
	temp := setTempRoot(t, testbed.Dir(t))
	for _, name := range []string{"full", "full/file", "link"} {
		cmd := shell("true")
		cmd.TempDirLink = filepath.Join(dir, name)
		assertMentions(t, fmt.Sprint(cmd.Run()), "TempDirLink", cmd.TempDirLink)
		if _, err := os.Stat(filepath.Join(dir, "link", "file")); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		assertEmpty(t, temp)
	}
}
