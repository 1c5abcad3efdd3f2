package jobs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

// whoAmI prints what a [builder] must be.
const whoAmI = `echo $(id -u) $(id -G) $HOME $USER $LOGNAME $SHELL ${XDG_CACHE_HOME#$HOME/*}`

// A builder is an account, with a second group, that exists only in a test's own mount namespace.
type builder struct {
	id   int
	home string
}

func addBuilder(t testing.TB) builder {
	b := builder{testbed.NewAccount(t).ID, testbed.Dir(t)}
	testbed.Check(t, errors.Join(os.Chown(b.home, b.id, b.id), os.Chmod(b.home, 0o700)))
	replace(t, "/etc/passwd", testbed.Read(t, "/etc/passwd")+fmt.Sprintf("\nbuilder:*:%d:%[1]d::%s:/bin/bash\n", b.id, b.home))
	replace(t, "/etc/group", testbed.Read(t, "/etc/group")+fmt.Sprintf("\nbuilder:x:%d:\ncrew:x:%d:builder\n", b.id, b.id+1))
	return b
}

// identity is the output of whoAmI.
func (b builder) identity() string {
	return fmt.Sprintf("%d %[1]d %d %s builder builder /bin/bash", b.id, b.id+1, b.home)
}

// replace mounts a file with that text over path.
func replace(t testing.TB, path, text string) {
	file := testbed.Dir(t) + "/file"
	testbed.Check(t, errors.Join(os.WriteFile(file, []byte(text), 0o644), os.Chmod(file, 0o644), unix.Mount(file, path, "", unix.MS_BIND, "")))
}

func (u *user) expect(want, line string, rest ...string) {
	u.t.Helper()
	if got := u.must(line, rest...); got != want {
		u.t.Errorf("contain %s %q printed %q, want %q", line, rest, got, want)
	}
}

func TestUser(t *testing.T) {
	t.Parallel()
	if !inOwnNamespaces(t) {
		return
	}
	b := addBuilder(t)
	// Opening a stream again takes the permission of its pipe or terminal.
	const script = whoAmI + " >/dev/stdout"
	for name, flags := range map[string]string{"plain": "", "subreaper": "--backend subreaper", "namespace": "--pid-namespace", "sandbox": "--sandbox"} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.env, flags = append(u.env, "XDG_CACHE_HOME=/root/.cache"), " --user builder "+flags+" "
			u.expect(b.identity(), "run"+flags+"sh -c", whoAmI)
			u.expect(b.identity(), "run"+flags+"--pty sh -c", script)
			u.expect(b.identity(), "run"+flags+"--idle-timeout 1m sh -c", script)

			u.must("start --name web"+flags+"--ready-cmd", whoAmI+" >>probe; test -s seen", "sh", "-c", script+"; "+whoAmI+" >seen; exec sleep 100")
			testbed.Check(t, os.Remove(u.Path("seen")))
			u.must("restart web")
			u.expect(b.identity(), "exec web sh -c", whoAmI)
			for _, file := range []string{"seen", "probe"} {
				if text := testbed.Read(t, u.Path(file)); text == "" || strings.TrimSpace(strings.ReplaceAll(text, b.identity(), "")) != "" {
					t.Errorf("%s has %q", file, text)
				}
			}
			u.expect(b.identity()+"\n"+b.identity(), "logs web")

			u.must("start --name job --empty" + flags)
			u.expect(b.identity(), "exec --pty job sh -c", script)
			u.expect(b.identity(), "exec --user builder --idle-timeout 1m job sh -c", script)
			if name == "namespace" || name == "sandbox" {
				u.refused("cannot have a user of its own", "exec --user root job true")
			} else {
				u.expect("0 root", "exec --user root job sh -c", "echo $(id -u) $USER")
			}
		})
	}
	t.Run("variables", func(t *testing.T) {
		newUser(t).expect("LOGNAME=builder\nUSER=builder\nHOME=/x", fmt.Sprintf("run --user %d --clear-env --unset-env SHELL --env HOME=/x sh -c", b.id),
			"env | grep -E '^(LOGNAME|USER|SHELL)=' | sort; echo HOME=$HOME")
	})
	t.Run("from a directory of root's", func(t *testing.T) {
		u := newUser(t)
		testbed.Check(t, os.Chmod(u.Dir, 0o700))
		u.must("start --name web --user builder --ready-cmd true sleep 100")
		u.must("restart web")
		u.expect(b.identity(), "exec web sh -c", whoAmI)
		u.refused("permission denied", "run --user builder --chdir "+u.Dir+" true")
		// A program that the user cannot reach does not hide one later on PATH.
		testbed.WriteProgram(t, u.Path("true"), nil)
		u.env = append(u.env, "PATH="+u.Dir+":/usr/bin:/bin")
		u.must("run --user builder true")
	})
	t.Run("a sandbox where root cannot mount", func(t *testing.T) {
		testbed.NeedPrograms(t, "setpriv")
		u := newUser(t)
		if r := u.finish(u.shell("setpriv --bounding-set -sys_admin contain run --sandbox --user builder sh -c '" + whoAmI + "'")); r.out != b.identity() {
			t.Errorf("got %+v", r)
		}
	})
	t.Run("profile", func(t *testing.T) {
		testbed.NeedPrograms(t, "git")
		u, secret := newUser(t), testbed.Dir(t)+"/secret"
		u.env = append(u.env, "XDG_CACHE_HOME="+u.Path("roots"))
		testbed.Check(t, os.WriteFile(secret, []byte("[user]\nemail = root\n"), 0o600))
		u.must("run --user builder sh -c", "git config --global user.name Builder; mkdir -p ~/.config/git; ln -s "+secret+" ~/.config/git/config")
		u.expect("Builder", "run --user builder --profile dev sh -c", `mkdir -p ~/.cache && touch ~/.cache/made && git config user.name; git config user.email; true`)
		if made, _ := filepath.Glob(b.home + "/.cache/contain/dev/*/*/home/.cache/made"); len(made) != 1 || u.Has("roots") {
			t.Errorf("the user's cache has %q, and root's was made: %t", made, u.Has("roots"))
		}
		testbed.Check(t, filepath.Walk(b.home, func(path string, info fs.FileInfo, err error) error {
			if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != b.id {
				t.Errorf("%s is not the user's", path)
			}
			return err
		}))
	})
	t.Run("from Go", func(t *testing.T) {
		cmd := contain.Command("sh", "-c", `cat /dev/stdin >/dev/stdout; echo $SECRET`+"; "+whoAmI)
		testbed.Check(t, os.Setenv("SECRET", "not for a profile")) // this process runs no other test
		testbed.Check(t, cmd.SetUser("builder"))
		cmd.Dir, cmd.Stdin, cmd.Sandbox = testbed.Dir(t), strings.NewReader("in"), &contain.Sandbox{Profile: "dev"}
		if got, err := cmd.CombinedOutput(); err != nil || !strings.HasPrefix(string(got), "in\n"+b.identity()) {
			t.Errorf("got %q, %v", got, err)
		}
	})
	t.Run("buildkite", func(t *testing.T) {
		newUser(t).expect(b.identity(), "ci buildkite"+newOperator(t).flags+"--user builder -- /bin/sh -c",
			"unset CONTAIN_GRACE CONTAIN_BACKEND; contain start --name web sleep 100 && contain stop web >&2 && "+whoAmI)
	})
	t.Run("with no getent or id", func(t *testing.T) {
		u := newUser(t)
		script := `mount -t tmpfs none /usr/bin && exec contain run --user builder fixture . publish leader hang`
		cmd := u.shell(script)
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
		testbed.Start(t, cmd)
		if status := testbed.Read(t, fmt.Sprintf("/proc/%d/status", u.Await("leader").PID)); !strings.Contains(status, fmt.Sprintf("Groups:\t%d %d", b.id, b.id+1)) {
			t.Errorf("the leader has %s", status)
		}
	})
}

// systemd's module stands for any that knows users who are not in /etc/passwd.
func TestUserFromNSS(t *testing.T) {
	t.Parallel()
	if modules, _ := filepath.Glob("/usr/lib/*/libnss_systemd.so.2"); len(modules) == 0 {
		testbed.Skip(t, "needs libnss-systemd")
	}
	if !inOwnNamespaces(t) {
		return
	}
	replace(t, "/etc/nsswitch.conf", "passwd: files systemd\ngroup: files systemd\n")
	testbed.Check(t, errors.Join(unix.Mount("none", "/run", "tmpfs", 0, "mode=755"), os.Mkdir("/run/userdb", 0o755)))
	id := testbed.NewAccount(t).ID
	user := fmt.Sprintf(`{"userName":"far","uid":%d,"gid":%[1]d,"homeDirectory":"/far","shell":"/bin/far"}`, id)
	group := fmt.Sprintf(`{"groupName":"away","gid":%d}`, id+1)
	for name, text := range map[string]string{"far.user": user, fmt.Sprint(id, ".user"): user, "away.group": group, "far:away.membership": "{}"} {
		testbed.Check(t, os.WriteFile("/run/userdb/"+name, []byte(text), 0o644))
	}
	newUser(t).expect(fmt.Sprintf("%d %[1]d %d /far far far /bin/far", id, id+1), "run --user far sh -c", whoAmI)
}

func TestUserIsRefused(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	u := newUser(t)
	for _, name := range []string{"no-such-user", "4294967296", "-1", "root:root"} {
		u.refused("there is no such user", "run --user="+name+" touch ran")
	}
	u.Play("publish outsider hang")
	u.refused("cannot be given a user", fmt.Sprint("start --name job --user nobody --adopt ", u.Await("outsider").PID))
	u.must("start --name box --empty --sandbox")
	u.refused("cannot have a user of its own", "exec --user nobody box touch ran")
	if r := u.finish(testbed.Unprivileged(u.command("run", "--user", "root", "touch", "ran"))); r.status != 125 || !strings.Contains(r.errOut, "only root") {
		t.Errorf("an ordinary user who names root: %+v", r)
	}
	if r := u.finish(testbed.Unprivileged(u.command("run", "--user", "nobody", "printenv", "USER"))); r.out != "nobody" {
		t.Errorf("an ordinary user who names that user: %+v", r)
	}

	flags := strings.Replace(newOperator(t).flags, "--user root", "", 1)
	u.refused("would run as root", "ci buildkite"+flags+"-- /bin/touch ran")
	for more, text := range map[string]string{"": "would run as root", "--user nobody": "cannot be given another user"} {
		if r := u.finish(gitHubWorker(u, testbed.Dir(t), flags+more, "touch ran")); r.status != 9 || !strings.Contains(r.errOut, text) {
			t.Errorf("GitHub with %q: %+v", more, r)
		}
	}
	testbed.Check(t, os.WriteFile(u.Path("response"), []byte(`{"id":42}`), 0o600))
	u.env = append(u.env, "JOB_RESPONSE_FILE="+u.Path("response"), "CUSTOM_ENV_CI_PROJECT_DIR=/etc/builds/project")
	u.refused("would run as root", "ci gitlab prepare"+flags)
	u.refused("nobody cannot write to /etc:", "ci gitlab prepare --user nobody"+flags)
	if u.Has("ran") {
		t.Error("something ran")
	}
}
