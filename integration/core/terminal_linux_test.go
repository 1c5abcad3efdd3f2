package core_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/internal/test/testbed/tty"
)

// A session is a shell on a real terminal. In it, $F is the fixture and its directory.
type session struct {
	*testbed.Observer
	*tty.Terminal
	t *testing.T
}

func openSession(t *testing.T, shell ...string) *session {
	o := testbed.Observe(t)
	cmd := exec.Command(shell[0], shell[1:]...)
	cmd.Env = append(os.Environ(), "PS1=ready> ", "TERM=dumb", "HISTFILE=", "F="+testbed.Fixture(t)+" "+o.Dir,
		"PATH="+filepath.Dir(testbed.Contain(t))+":"+os.Getenv("PATH"))
	return &session{o, tty.Start(t, cmd, 30, 200), t}
}

func interactive(t *testing.T) *session {
	s := openSession(t, "bash", "--norc", "--noprofile", "--noediting", "-i")
	s.See("ready> ")
	return s
}

func (s *session) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(s.Master.Fd()), unix.TCGETS)
	if err != nil {
		s.t.Fatal(err)
	}
	return *modes
}

func TestOneCtrlCIsOneInterrupt(t *testing.T) {
	for _, flags := range []string{"", "--pty"} {
		s := interactive(t)
		// The fixture answers USR1 after any interrupt that contain passed on before it.
		s.Press("contain run " + flags + " -- $F on INT [ say got-INT ] on USR1 [ say got-USR1 ] publish leader await exit exit 3; echo status $?\n")
		leader := s.Await("leader")
		s.See("status $?")
		stat, _ := procfs.ReadStat(leader.PID)
		supervisor, _ := procfs.ReadStat(stat.Parent)
		host := s.Watch("contain", supervisor.Parent)
		host.Signal(syscall.SIGUSR1) // until contain has heard of the start, the key is a stop request
		s.See("got-USR1")
		s.Press("\x03")
		s.See("got-INT")
		host.Signal(syscall.SIGUSR1)
		s.See("got-USR1")
		s.Tell("exit")
		s.See("status 3")
		if count := strings.Count(s.Screen.String(), "got-INT\r\n"); count != 1 {
			t.Errorf("%q: the program got %d interrupts", flags, count)
		}
	}
}

func TestCtrlCWithNoLeaderIsStillOneInterrupt(t *testing.T) {
	s := interactive(t)
	s.Press("contain run --leftovers wait -- $F child [ on INT [ say got-INT ] on TERM [ say got-TERM await exit exit 0 ] publish child hang ] publish leader await leave\n")
	s.Await("child")
	leader := s.Await("leader")
	s.Tell("leave")
	testbed.Await(t, "the leader to be reaped", leader.Gone)
	s.Press("\x03")
	s.See("got-TERM\r\n")
	testbed.Await(t, "the interrupt", func() bool { return strings.Contains(s.Screen.String(), "got-INT\r\n") })
	s.Tell("exit")
	s.See("ready> ")
	if count := strings.Count(s.Screen.String(), "got-INT\r\n"); count != 1 {
		t.Errorf("the child got %d interrupts", count)
	}
}

func TestCtrlCStopsAShellLoop(t *testing.T) {
	s := interactive(t)
	s.Press("bash -c 'for i in 1 2; do contain run -- $F publish leader$i hang; done'\n")
	s.Await("leader1")
	s.Press("\x03")
	s.See("ready> ")
	s.AssertGone()
	if s.Has("leader2.pid") {
		t.Error("the loop went on")
	}
}

func TestCtrlCEndsTheWaitForADaemon(t *testing.T) {
	s := interactive(t)
	s.Press("contain run --leftovers wait -- $F detached [ publish daemon hang ] publish leader await exit\n")
	s.Await("daemon")
	leader := s.Await("leader")
	s.Tell("exit")
	testbed.Await(t, "the leader to be reaped", leader.Gone)
	s.Press("\x03")
	s.See("ready> ")
	s.AssertGone()
}

func TestCtrlZAfterTheLeaderHasGone(t *testing.T) {
	s := interactive(t)
	s.Press("contain run --leftovers wait -- $F child [ publish daemon await finish ] publish leader await exit\n")
	s.Await("daemon")
	leader := s.Await("leader")
	s.Tell("exit")
	testbed.Await(t, "the leader to be reaped", leader.Gone)
	s.Press("\x1a")
	s.See("Stopped")
	s.Tell("finish")
	s.Press("fg; echo status $?\n")
	s.See("status 0")
}

func TestPromptAndRawMode(t *testing.T) {
	s := interactive(t)
	s.Press(`echo piped | contain run -- sh -c 'stty -echo </dev/tty; echo pass""word: >/dev/tty; read p </dev/tty; stty echo </dev/tty; read d; echo "$p-$d"' | cat` + "\n")
	s.See("password:")
	s.Press("secret\n")
	s.See("secret-piped")
}

func TestSuspendAndResume(t *testing.T) {
	for name, c := range map[string]struct{ script, keys string }{
		"Ctrl-Z":                      {"publish leader", "\x1a"},
		"a handler that stops itself": {"on TSTP [ raise STOP ] publish leader", "\x1a"},
		"a program that stops itself": {"publish leader raise TSTP", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := interactive(t)
			s.Press("contain run -- $F " + c.script + " await exit exit 4\n")
			leader := s.Await("leader")
			s.Press(c.keys)
			s.See("Stopped")
			s.See("ready> ")
			if stat, _ := procfs.ReadStat(leader.PID); stat.State != 'T' {
				t.Errorf("the shell is back, and the leader is in state %c", stat.State)
			}
			s.Tell("exit")
			s.Press("fg; echo status $?\n")
			s.See("status 4")
		})
	}
}

func TestProgramThatHandlesCtrlZIsNotSuspended(t *testing.T) {
	s := interactive(t)
	s.Press("contain run -- $F on TSTP [ exit 6 ] publish leader hang; echo status $?\n")
	s.Await("leader")
	s.Press("\x1a")
	s.See("status 6")
}

// Under "ssh -t" no shell could continue a stopped job, so the kernel ignores Ctrl-Z.
func TestCtrlZInAnOrphanedGroup(t *testing.T) {
	s := openSession(t, "sh", "-c", "exec contain run -- $F on INT [ say carried-on ] publish leader hang")
	leader, _ := procfs.ReadStat(s.Await("leader").PID)
	testbed.Await(t, "the supervisor to leave the session", func() bool {
		supervisor, _ := procfs.ReadStat(leader.Parent)
		return supervisor.Session != leader.Session
	})
	s.Press("\x1a")
	s.See("^Z")
	s.Press("\x03")
	s.See("carried-on")
}

func TestTimeoutReachesAStoppedJobInAScript(t *testing.T) {
	s := interactive(t)
	s.Press("sh -c 'contain run --timeout 1s -- $F raise STOP; echo status $?'\n")
	s.See("status 124")
}

func TestModesAreRestoredAfterAKill(t *testing.T) {
	for _, flags := range []string{"", "--pty"} {
		s := openSession(t, "sh", "-c", `read x; contain run --grace 0 --lease-fd 3 `+flags+` -- sh -c 'stty raw -echo; echo drawn; exec sleep 100' 3<"${F#* }/lease"; echo status $?; read x`)
		if err := unix.Mkfifo(s.Path("lease"), 0o600); err != nil {
			t.Fatal(err)
		}
		before := s.modes()
		s.Press("\n")
		lease, _ := os.OpenFile(s.Path("lease"), os.O_RDWR, 0)
		s.See("drawn")
		if s.modes() == before {
			t.Fatalf("%q: the terminal is not raw", flags)
		}
		lease.Close()
		s.See("\x1b[?25h")
		s.See("status 125")
		if after := s.modes(); after != before {
			t.Errorf("%q: the modes were %+v, and are %+v", flags, before, after)
		}
	}
}

func TestPTYFollowsTheWindow(t *testing.T) {
	s := interactive(t)
	s.Press(`contain run --pty -- sh -c 'trap "stty size; exit" WINCH; stty size; while :; do sleep 0.01; done'` + "\n")
	s.See("30 200")
	pty.Setsize(s.Master, &pty.Winsize{Rows: 41, Cols: 99})
	s.See("41 99")
	s.See("ready> ")
	s.Press("echo still-$((6*7))\n") // no key is lost to a relay that has ended
	s.See("still-42")
}
