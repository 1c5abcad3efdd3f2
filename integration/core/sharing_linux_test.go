package core_test

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// A position is one way to use a terminal. It must go alike whatever $W, the wrapper, is.
// In it, "until_told NAME" waits for the test.
type position struct {
	name string
	// not names the wrapper for which the position has another meaning.
	not  string
	play func(*session)
}

var positions = []position{
	{name: "before a pager", play: func(s *session) {
		s.Press("$W sh -c '. ./lib; mark began; until_told end' | sh -c '. ./lib; until_told page; read a </dev/tty; read b </dev/tty; echo got-$a-$b'\n")
		s.awaitFile("began")
		s.Enter("one\ntwo\n", "two\r\n") // the pager is not even reading yet
		s.Tell("page")
		s.See("got-one-two\r\n")
		s.Tell("end")
	}},
	{name: "outlived by a pager in raw mode", play: func(s *session) {
		s.Press("$W sh -c '. ./lib; mark began; until_told raw; echo text' | " +
			`sh -c '. ./lib; until_told began; old=$(stty -g <&2); stty -icanon -echo <&2; mark raw; cat; stty -a <&2; echo key$((6*7)); head -c1 <&2; stty $old <&2'` + "\n")
		s.See(" -icanon")
		s.See("key42")
		s.Press("q")
	}},
	{name: "quit by a pager", play: func(s *session) {
		s.Press(`$W seq 1000000 | sh -c 'read first; old=$(stty -g <&2); stty -icanon -echo <&2; echo key$((6*7)); head -c1 <&2; stty $old <&2'` + "\n")
		s.See("key42\r\n")
		s.Press("q")
	}},
	{name: "started after a pager", play: func(s *session) {
		s.Press(`{ . ./lib; until_told raw; $W yes; } | ` +
			`sh -c '. ./lib; stty -icanon <&2; mark raw; read first; stty icanon <&2'` + "\n")
		s.See("prompt42")
		if strings.Contains(s.Screen.String(), "\x1b") {
			s.t.Error("the screen was reset, as after a program in raw mode")
		}
		s.Press("\n")
	}},
	{name: "reading lines at the head of a pipeline", play: func(s *session) {
		s.Press("$W sh -c '. ./lib; mark began; exec cat' | tr a-z A-Z\n")
		s.awaitFile("began")
		s.Press("onx\x7fe\nt\x16\x03wo\nthree\x04\x04")
		s.See("ONE\r\nT\x03WO\r\nTHREE")
	}},
	{name: "polling before it reads", play: func(s *session) {
		s.Press("$W bash -c '. ./lib; mark began; read -t 100 line; echo got-$line'\n")
		s.awaitFile("began")
		s.Press("typed\n")
		s.See("got-typed\r\n")
		if screen := s.Screen.String(); strings.Count(screen, "typed") != 2 {
			s.t.Error("the line was not shown exactly once")
		}
	}},
	{name: "asking for a password", play: func(s *session) {
		s.Press(`$W sh -c 'stty -echo; echo ask$((6*7)) >&2; read p; stty echo; echo got-${#p}' | cat` + "\n")
		s.See("ask42")
		s.Press("hunter2\n")
		s.See("got-7\r\n")
		if strings.Contains(s.Screen.String(), "hunter2") {
			s.t.Error("the password was shown")
		}
	}},
	{name: "turning echo off in silence", play: func(s *session) {
		s.Press(`$W sh -c 'stty -echo; read p; stty echo; echo got-${#p}' | cat` + "\n")
		testbed.Await(s.t, "echo to be turned off", func() bool { return s.modes().Lflag&unix.ECHO == 0 })
		s.Press("hunter2\n")
		s.See("got-7\r\n")
	}},
	{name: "a pager at the end of a pipeline", not: "--pty", play: func(s *session) {
		s.Press(`echo text | $W sh -c 'cat; stty -icanon </dev/tty; echo key$((6*7)); k=$(head -c1 </dev/tty); stty icanon </dev/tty; echo got-$k'` + "\n")
		s.See("text\r\nkey42\r\n")
		s.Press("q")
		s.See("got-q\r\n")
	}},
	{name: "beside another", play: func(s *session) {
		s.Press("$W sh -c '. ./lib; mark began; until_told end' </dev/tty | { . ./lib; until_told began; $W sh -c '. ./lib; mark second; read a; echo got-$a' </dev/tty; }\n")
		s.awaitFile("second")
		s.Press("one\n")
		s.See("got-one\r\n")
		s.Tell("end")
	}},
	{name: "in raw mode beside one that prints", play: func(s *session) {
		s.Press(`{ . ./lib; until_told raw; printf 'a\nb\n' >&2; mark printed; } | $W sh -c '. ./lib; stty -icanon; echo; mark raw; until_told printed; stty icanon' </dev/tty` + "\n")
		s.See("a\r\nb\r\n")
	}},
	{name: "typing ahead", play: func(s *session) {
		s.Press("$W sh -c '. ./lib; mark began; until_told end'\n")
		s.awaitFile("began")
		s.Enter("echo ahead-$((6*7))\n", "))\r\n")
		s.Tell("end")
		s.See("ahead-42\r\n")
	}},
	{name: "in the background, and then the foreground", play: func(s *session) {
		s.Press(`$W sh -c '. ./lib; echo line$((6*7)); until_told read; read a; echo got-$a' &` + "\n")
		s.See("line42\r\n")
		s.Enter("echo shell-$((6*7))\n", "shell-42\r\n")
		s.Enter("fg\n", "read a")
		s.Tell("read")
		s.Press("one\n")
		s.See("got-one\r\n")
	}},
	{name: "suspended", play: func(s *session) { s.suspend("true") }},
	{name: "suspended in raw mode", play: func(s *session) { s.suspend("stty -echo") }},
	{name: "interrupted in a loop", play: func(s *session) {
		s.Press(`bash -c 'for i in 1 2; do $W sh -c ". ./lib; mark began$i; until_told never"; done'` + "\n")
		s.awaitFile("began1")
		s.Press("\x03")
	}},
}

func (s *session) awaitFile(name string) {
	s.t.Helper()
	testbed.Await(s.t, "the file "+name, func() bool { return s.Has(name) })
}

// suspend presses Ctrl-Z in a pipeline, whose every process must stop for the shell to notice.
func (s *session) suspend(prepare string) {
	s.Press("$W sh -c '" + prepare + "; echo began$((6*7)); read a; stty echo; echo got-$a' | cat\n")
	s.See("began42")
	s.Press("\x1a")
	s.See("Stopped")
	s.Enter("fg\n", "| cat")
	s.Press("one\n")
	s.See("got-one\r\n")
}

func TestSharingATerminal(t *testing.T) {
	wrappers := map[string]string{"bare": "", "plain": "contain run --", "--pty": "contain run --pty --", "--sandbox": "contain run --sandbox --"}
	for name, wrapper := range wrappers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "--sandbox" {
				testbed.NeedSandbox(t)
			}
			for _, p := range positions {
				if p.not != name {
					t.Run(p.name, func(t *testing.T) { p.try(t, wrapper) })
				}
			}
		})
	}
}

func (p position) try(t *testing.T, wrapper string) {
	// Unlike bash, dash does not put the modes right after a job.
	s := openSession(t, "sh", "-i")
	const lib = `mark() { : >"$1"; }; until_told() { until [ -e "$1" ]; do sleep 0.01; done; }`
	testbed.Check(t, os.WriteFile(s.Path("lib"), []byte(lib), 0o644))
	s.Press("cd " + s.Dir + "; export W='" + wrapper + "'; PS1=prompt$((6*7))\n")
	s.See("prompt42")
	before := s.modes()
	p.play(s)
	s.See("prompt42")
	if after := s.modes(); after != before {
		t.Errorf("the modes were %+v, and are %+v", before, after)
	}
	if strings.Contains(s.Screen.String(), "\r\r") {
		t.Error("a newline was translated twice")
	}
}

// The positions show where a sandbox does get the keyboard.
func TestSandboxGetsNoKeysThatWereNotGivenToIt(t *testing.T) {
	testbed.NeedSandbox(t)
	const reader = `$W sh -c '. ./lib; stty -echo </dev/tty; echo began$((6*7)) >&2; until_told typed; read a </dev/tty; echo got-$a-'`
	for name, line := range map[string]string{"between two pipes": "echo | " + reader + " | cat", "with no input": reader + " </dev/null"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			position{play: func(s *session) {
				s.Press(line + "\n")
				s.See("began42")
				s.Enter("echo shell-$((6*7))\n", "))\r\n") // which is still echoed
				s.Tell("typed")
				s.See("got--\r\n")
				s.See("shell-42\r\n")
			}}.try(t, "contain run --sandbox --")
		})
	}
}

func TestLeadersExitHangsNobodyUp(t *testing.T) {
	for _, flags := range []string{"--linger 1h", "--leftovers wait", "--leftovers wait --backend pgroup", "--leftovers wait --pid-namespace"} {
		t.Run(flags, func(t *testing.T) {
			if strings.Contains(flags, "namespace") {
				testbed.NeedSandbox(t)
			}
			r := prepare(t, "--pty "+flags, "child [ touch began await finish say finished ] await began")
			r.start()
			testbed.Await(t, "the leader to be all that has exited", func() bool {
				return r.Has("began") && len(named(r.cmd.Process.Pid, "fixture")) == 1
			})
			r.Tell("finish")
			r.expect(0, report.Exit)
			if r.stdout.String() != "finished\n" {
				t.Errorf("it printed %q", &r.stdout)
			}
		})
	}
}

// named lists the living descendants of root that have that name. With pgroup an
// orphan is no descendant, and the leader's zombie stands for it.
func named(root int, name string) (found []procfs.Stat) {
	var dead []procfs.Stat
	for p := range procfs.Descendants(root) {
		if p.Name == name && p.Alive() {
			found = append(found, p)
		} else if p.Name == name {
			dead = append(dead, p)
		}
	}
	if len(found) == 0 {
		return dead
	}
	return found
}

func TestLeftoversOnATerminalAreNamedAndEnded(t *testing.T) {
	r := prepare(t, "--pty --leftovers fail", "child [ publish child hang ] await exit").start()
	r.await("child")
	r.Tell("exit")
	if result := r.expect(123, report.Exit); result.LeftoverCount != 1 {
		t.Errorf("%d leftovers", result.LeftoverCount)
	}
	r.AssertGone()
}

func TestATerminalThatNobodyReadsHangsUp(t *testing.T) {
	unread, pipe, err := os.Pipe()
	testbed.Check(t, err)
	defer pipe.Close()
	unread.Close()
	r := prepare(t, "--pty", "say text hang")
	r.cmd.Stdout = pipe
	r.start().expect(-int(unix.SIGHUP), report.Signal)
}

func TestATimeoutLeavesAPagersModesAlone(t *testing.T) {
	s := interactive(t)
	s.Press(`contain run -q --grace 0 -- $F publish leader say began hang | sh -c 'read x; stty -icanon <&2; echo raw$((6*7)); ` +
		`$F await look; stty -a <&2; stty icanon <&2'` + "\n")
	s.See("raw42")
	leader, _ := procfs.ReadStat(s.Await("leader").PID)
	supervisor, _ := procfs.ReadStat(leader.Parent)
	host := s.Watch("contain", supervisor.Parent)
	host.Signal(unix.SIGTERM)
	testbed.Await(t, "contain to exit", host.Exited)
	s.Tell("look")
	s.See(" -icanon")
}
