// This program prints what ordinary os/exec code sees, a line for each scenario.
package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"testing/iotest"
	"time"

	"github.com/creack/pty"
)

func main() {
	time.AfterFunc(time.Minute, func() { panic("stuck") })
	statuses()
	lookups()
	settings()
	streams()
	misuse()
	contexts()
	attributes()
}

func sh(script string) *exec.Cmd { return exec.Command("sh", "-c", script) }

func show(name string, values ...any) {
	var texts []string
	for _, value := range values {
		if b, ok := value.([]byte); ok {
			value = string(b)
		}
		texts = append(texts, fmt.Sprint(value))
	}
	fmt.Printf("%s: %q\n", name, texts)
}

func output(name string, cmd *exec.Cmd) {
	out, err := cmd.Output()
	show(name, out, err, errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission))
}

func statuses() {
	for _, script := range []string{"exit 0", "echo oops >&2; exit 3", "exit 255", "kill -TERM $$", "kill -KILL $$"} {
		cmd := sh(script)
		_, err := cmd.Output()
		s := cmd.ProcessState
		_, isUsage := s.SysUsage().(*syscall.Rusage)
		show(script, err, s, s.ExitCode(), s.Exited(), s.Success(), s.Pid() == cmd.Process.Pid, s.Sys().(syscall.WaitStatus).Signal(), isUsage, s.UserTime()+s.SystemTime() > 0)
		if exit, ok := err.(*exec.ExitError); ok {
			show("ExitError", exit.ExitCode(), exit.Stderr, exit.Sys().(syscall.WaitStatus).ExitStatus(), exit.ProcessState == s)
		}
	}
	_, err := sh("seq 100000 >&2; exit 1").Output()
	show("long stderr", err.(*exec.ExitError).Stderr)

	cmd := exec.Command("sleep", "50")
	show("before Start", cmd.Process == nil, cmd.ProcessState == nil, cmd.ProcessState.ExitCode(), cmd.ProcessState.String())
	show("Signal", cmd.Start(), cmd.Process.Signal(syscall.Signal(0)), cmd.Process.Signal(syscall.SIGUSR1), cmd.Wait(), cmd.Process.Signal(os.Interrupt))
	cmd = exec.Command("sleep", "50")
	show("Kill", cmd.Start(), cmd.Process.Kill(), cmd.Wait(), cmd.Process.Kill())
	cmd = sh("exit 2")
	cmd.Start()
	state, err := cmd.Process.Wait()
	show("Process.Wait", state, err)
	cmd = sh("echo $$")
	out, _ := cmd.Output()
	show("Pid", string(out) == fmt.Sprintln(cmd.Process.Pid))
}

func lookups() {
	cmd := exec.Command("no-such-program", "x")
	var lookup *exec.Error
	show("not found", cmd.Err, cmd, cmd.Run(), errors.Is(cmd.Err, exec.ErrNotFound), errors.As(cmd.Err, &lookup))
	output("no file", exec.Command("./absent"))
	output("no command", &exec.Cmd{})
	output("directory", exec.Command("/"))
	os.WriteFile("plain", []byte("echo hi\n"), 0o644)
	output("not executable", exec.Command("./plain"))
	os.WriteFile("script", []byte("echo hi\n"), 0o755)
	output("no #!", exec.Command("./script"))
	os.WriteFile("tool", []byte("#!/bin/sh\necho $0\n"), 0o755)
	path := os.Getenv("PATH")
	os.Setenv("PATH", ".:"+path)
	found, err := exec.LookPath("tool")
	show("ErrDot", found, err, errors.Is(exec.Command("tool").Run(), exec.ErrDot))
	os.Setenv("PATH", path)
	show("String", exec.Command("sh", "-c", "a b"))
}

func settings() {
	cmd := exec.Command("printf", "%s|", "", " ", "\xff\xfe", "a\nb", "é")
	output("arguments", cmd)
	output("NUL in an argument", exec.Command("echo", "a\x00"))
	output("argv[0]", &exec.Cmd{Path: "/bin/sh", Args: []string{"other", "-c", "echo $0"}})
	for name, env := range [][]string{nil, {}, {"A=1", "B=\xff=\n", "A=2", "bare"}, {"A=\x00"}} {
		cmd = exec.Command("env", "-u", "CONTAIN_MARK") // which the pgroup back end adds
		cmd.Env = env
		output(fmt.Sprint("environment ", name), cmd)
	}
	for _, dir := range []string{"/usr", "..", "/no/such/dir", "/etc/passwd"} {
		cmd = sh("pwd -P; echo $PWD")
		cmd.Dir = dir
		show("Environ", cmd.Environ())
		output("Dir "+dir, cmd)
	}
	os.Mkdir("sub", 0o755)
	cmd = exec.Command("../tool")
	cmd.Dir = "sub"
	output("Path relative to Dir", cmd)
	syscall.Umask(0o027)
	output("umask and limits", sh("umask; ulimit -n; ulimit -s"))
}

type failingWriter struct{}

func (failingWriter) Write([]byte) (int, error) { return 0, errors.New("writer failed") }

func streams() {
	output("no stdin", exec.Command("cat"))
	cmd := exec.Command("wc", "-c")
	cmd.Stdin = bytes.NewReader(make([]byte, 1<<20))
	output("reader", cmd)
	cmd = exec.Command("true")
	cmd.Stdin = bytes.NewReader(make([]byte, 1<<20))
	output("unread stdin", cmd)
	cmd = exec.Command("cat")
	cmd.Stdin = iotest.ErrReader(errors.New("reader failed"))
	output("failing reader", cmd)
	cmd = exec.Command("echo")
	cmd.Stdout = failingWriter{}
	show("failing writer", cmd.Run())
	out, err := sh("echo 1; echo 2 >&2; echo 3").CombinedOutput()
	show("combined", out, err)

	cmd = sh("cat; echo done >&2")
	in, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	stderr, _ := cmd.StderrPipe()
	cmd.Start()
	io.WriteString(in, "piped")
	in.Close()
	out, _ = io.ReadAll(stdout)
	errOut, _ := io.ReadAll(stderr)
	err = cmd.Wait()
	_, closed := stdout.Read(make([]byte, 1))
	show("pipes", out, errOut, err, errors.Is(closed, os.ErrClosed))

	r, w, _ := os.Pipe()
	cmd = sh("echo extra >&4; for fd in 3 4 5 6 7 8 9; do (: >&$fd) 2>/dev/null && echo $fd; done; true")
	cmd.ExtraFiles = []*os.File{nil, w}
	output("ExtraFiles", cmd)
	w.Close()
	out, _ = io.ReadAll(r)
	show("ExtraFiles content", out)
}

func misuse() {
	cmd := exec.Command("true")
	show("order", cmd.Wait(), cmd.Start(), cmd.Start(), cmd.Wait(), cmd.Wait())
	_, err := cmd.StdoutPipe()
	show("late pipe", err)
	cmd = exec.Command("true")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, io.Discard, io.Discard
	_, err1 := cmd.Output()
	_, err2 := cmd.CombinedOutput()
	_, err3 := cmd.StdinPipe()
	_, err4 := cmd.StderrPipe()
	show("already set", err1, err2, err3, err4)
	cmd = exec.Command("true")
	cmd.Cancel = func() error { return nil }
	show("Cancel with no context", cmd.Run())
	cmd = exec.Command("./absent")
	pipe, _ := cmd.StdoutPipe()
	cmd.Start()
	_, err = pipe.Read(make([]byte, 1))
	show("pipe after a failed Start", errors.Is(err, os.ErrClosed))
}

// cancelled runs a script that prints when it is ready, and then cancels its context.
func cancelled(name, script string, arrange func(*exec.Cmd, io.Closer)) {
	ctx, cancel := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, "sh", "-c", script)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	arrange(cmd, in)
	cmd.Start()
	bufio.NewReader(out).ReadString('\n')
	cancel()
	err := cmd.Wait()
	show(name, err, err == context.Canceled, cmd.ProcessState)
}

func contexts() {
	ctx, cancel := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, "true")
	show("cancelled afterwards", cmd.Run())
	cancel()
	show("cancelled before", exec.CommandContext(ctx, "true").Run() == context.Canceled)

	cancelled("Cancel kills", "echo; read x", func(cmd *exec.Cmd, _ io.Closer) {
		cmd.Cancel = func() error { return cmd.Process.Kill() }
	})
	for _, result := range []error{nil, os.ErrProcessDone, errors.New("no luck")} {
		for _, status := range []string{"0", "4"} {
			cancelled(fmt.Sprint("Cancel returns ", result), "echo; read x; exit "+status, func(cmd *exec.Cmd, in io.Closer) {
				cmd.Cancel = func() error { in.Close(); return result }
			})
		}
	}
	cancelled("WaitDelay kills", "trap '' TERM; echo; read x", func(cmd *exec.Cmd, _ io.Closer) { cmd.WaitDelay = 20 * time.Millisecond })
	cancelled("WaitDelay with no Cancel", "echo; read x", func(cmd *exec.Cmd, _ io.Closer) {
		cmd.Cancel, cmd.WaitDelay = nil, 20*time.Millisecond
	})
}

func attributes() {
	for name, sys := range []*syscall.SysProcAttr{{Setsid: true}, {Setpgid: true}} {
		cmd := exec.Command("cat")
		cmd.SysProcAttr = sys
		in, _ := cmd.StdinPipe()
		cmd.Start()
		group, _ := syscall.Getpgid(cmd.Process.Pid)
		session, _, _ := syscall.RawSyscall(syscall.SYS_GETSID, uintptr(cmd.Process.Pid), 0, 0)
		in.Close()
		show(fmt.Sprint("attributes ", name), group == cmd.Process.Pid, int(session) == cmd.Process.Pid, cmd.Wait())
	}
	cmd := exec.Command("id")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65533, Groups: []uint32{7}}}
	output("Credential", cmd)

	master, slave, err := pty.Open()
	if err != nil {
		panic(err)
	}
	cmd = sh("echo prompt >/dev/tty")
	cmd.ExtraFiles = []*os.File{slave}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 3}
	cmd.Start()
	line, _ := bufio.NewReader(master).ReadString('\n')
	show("Setctty", line, cmd.Wait())
}
