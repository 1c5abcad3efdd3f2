package plugin_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/helper/headstart"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// install copies a program from the PATH.
func install(t *testing.T, program, path string) string {
	t.Helper()
	source, err := exec.LookPath(program)
	testbed.Check(t, err)
	content, err := os.ReadFile(source)
	testbed.Check(t, err)
	testbed.WriteProgram(t, path, content)
	return path
}

// A launcher is one of the routes from the supervisor to the exec.
type launcher struct {
	adjust   func(*testing.T, *contain.Cmd)
	isolated bool // the program is looked up again inside, and must be the same
	inherits bool // the leader keeps a descriptor of its program
}

var launchers = map[string]launcher{
	"default":   {adjust: func(*testing.T, *contain.Cmd) {}},
	"subreaper": {adjust: func(_ *testing.T, cmd *contain.Cmd) { cmd.Backend = report.Subreaper }},
	"credential": {inherits: true, adjust: func(t *testing.T, cmd *contain.Cmd) {
		testbed.NeedRoot(t)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: testbed.Nobody, Gid: testbed.Nobody}}
	}},
	"namespace": {isolated: true, adjust: func(t *testing.T, cmd *contain.Cmd) { testbed.NeedSandbox(t); cmd.PIDNamespace = true }},
	"sandbox":   {isolated: true, adjust: func(t *testing.T, cmd *contain.Cmd) { testbed.NeedSandbox(t); cmd.Sandbox = &contain.Sandbox{} }},
	"open sandbox": {isolated: true, adjust: func(t *testing.T, cmd *contain.Cmd) {
		testbed.NeedSandbox(t)
		cmd.Sandbox = &contain.Sandbox{Read: []string{"/"}}
	}},
}

func TestChecksumDoesNotShow(t *testing.T) {
	shell := install(t, "sh", filepath.Join(testbed.Dir(t), "my-shell"))
	const script = `cat /proc/$$/comm; readlink /proc/$$/exe; echo "$0"; id -u; echo descriptors; ls /proc/$$/fd`
	for name, l := range launchers {
		t.Run(name, func(t *testing.T) {
			dir := testbed.Dir(t)
			unchecked, checked := contain.Command(shell, "-c", script), verified(t, shell, "-c", script)
			for _, cmd := range []*contain.Cmd{unchecked, checked} {
				cmd.Dir = dir
				l.adjust(t, cmd)
			}
			want, err := unchecked.CombinedOutput()
			if !bytes.HasPrefix(want, []byte("my-shell\n"+shell+"\n")) || err != nil {
				t.Fatalf("without a digest: %q, %v", want, err)
			}
			identity, descriptors, _ := strings.Cut(string(want), "descriptors\n")
			count := strings.Count(descriptors, "\n")
			if l.inherits {
				count++
			}
			got, err := checked.CombinedOutput()
			descriptors, same := strings.CutPrefix(string(got), identity+"descriptors\n")
			if !same || strings.Count(descriptors, "\n") != count || err != nil {
				t.Errorf("got %q, %v; without a digest it was %q", got, err, want)
			}
		})
	}
}

func TestChecksumKeepsSandboxedProgramReadOnly(t *testing.T) {
	testbed.NeedSandbox(t)
	shell := install(t, "sh", filepath.Join(testbed.Dir(t), "sh"))
	cmd := verified(t, shell, "-c", `chmod 700 /proc/$$/exe 2>/dev/null || echo refused`)
	cmd.Dir, cmd.Sandbox = testbed.Dir(t), &contain.Sandbox{}
	assertOutput(t, cmd, "refused\n")
}

func TestChecksumLeavesScriptItsName(t *testing.T) {
	script := filepath.Join(testbed.Dir(t), "script")
	testbed.WriteProgram(t, script, []byte("#!/bin/sh\necho \"$0 $1\"; cat /proc/$$/comm\n"))
	for name, l := range launchers {
		t.Run(name, func(t *testing.T) {
			cmd := verified(t, script, "argument")
			cmd.Dir = testbed.Dir(t)
			l.adjust(t, cmd)
			assertOutput(t, cmd, script+" argument\nscript\n")
		})
	}
	cmd := contain.Command(script)
	cmd.SHA256 = make([]byte, sha256.Size)
	if err := cmd.Run(); !errors.Is(err, contain.ErrChecksum) {
		t.Errorf("with a wrong digest: %v", err)
	}
}

// runWithPause runs cmd, and calls meanwhile between the check and the exec. It
// holds the launch up with a supervisor that is late to start, since the host
// would continue one that was stopped.
func runWithPause(t *testing.T, cmd *contain.Cmd, meanwhile func()) error {
	t.Helper()
	bash, err := exec.LookPath("bash")
	testbed.Check(t, err)
	host, err := os.Executable()
	testbed.Check(t, err)
	o := testbed.Observe(t)
	cmd.Supervisor = o.Path("late")
	testbed.WriteProgram(t, cmd.Supervisor, fmt.Appendf(nil, "#!%s --norc\n%q %q publish pause await resume && exec -a %s %q\n",
		bash, testbed.Fixture(t), o.Dir, headstart.Role, host))

	temp := setTempRoot(t, testbed.Dir(t))
	result := make(chan error, 1)
	go func() { result <- cmd.Run() }()
	o.Await("pause")
	testbed.Await(t, "the directory that is made after the check", func() bool { return len(entries(t, temp)) > 0 })
	meanwhile()
	o.Tell("resume")
	defer assertEmpty(t, temp)
	return testbed.Receive(t, "the workload to end", result)
}

func TestChecksumHoldsWhenPathIsReplaced(t *testing.T) {
	for name, l := range launchers {
		t.Run(name, func(t *testing.T) {
			dir := testbed.Dir(t)
			program, other := install(t, "true", filepath.Join(dir, "true")), install(t, "false", filepath.Join(dir, "false"))
			cmd := verified(t, program)
			cmd.Dir = dir
			l.adjust(t, cmd)
			err := runWithPause(t, cmd, func() { testbed.Check(t, os.Rename(other, program)) })
			if refused := err != nil && strings.Contains(err.Error(), "replaced after it was verified"); l.isolated && !refused {
				t.Errorf("got %v, want a refusal", err)
			} else if !l.isolated && err != nil {
				t.Errorf("the verified program did not run: %v", err)
			}
		})
	}
}

func TestChecksumHoldsOffWriters(t *testing.T) {
	program := install(t, "true", filepath.Join(testbed.Dir(t), "true"))
	write := func() error {
		file, err := os.OpenFile(program, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		file.Close()
		return err
	}
	testbed.Check(t, runWithPause(t, verified(t, program), func() {
		if err := write(); !errors.Is(err, syscall.EAGAIN) {
			t.Errorf("opening the program to write, after the check: %v", err)
		}
	}))

	writer, err := os.OpenFile(program, os.O_WRONLY|syscall.O_NONBLOCK, 0) // the hold is over
	testbed.Check(t, err)
	defer writer.Close()
	if err := verified(t, program).Run(); !errors.Is(err, syscall.ETXTBSY) || !strings.Contains(err.Error(), "verify") {
		t.Errorf("with a writer from before the check: %v", err)
	}
}

func TestChecksumRefusesWhatCannotBeVerified(t *testing.T) {
	dir := testbed.Dir(t)
	pipe, plain := filepath.Join(dir, "pipe"), install(t, "true", filepath.Join(dir, "plain"))
	testbed.Check(t, syscall.Mkfifo(pipe, 0o755))
	testbed.Check(t, os.Chmod(plain, 0o644))
	for path, mention := range map[string]string{
		dir: "not a regular file", pipe: "not a regular file", "/dev/zero": "not a regular file",
		plain: "fork/exec " + plain + ": permission denied",
	} {
		cmd := &contain.Cmd{Path: path, SHA256: digestOf(t, plain)}
		if err := testbed.Within(t, path, cmd.Run); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%s: got %v, want %q", path, err, mention)
		}
	}
	cmd := verified(t, "true")
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: dir}
	if err := cmd.Run(); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("with Chroot: %v", err)
	}
}

func TestChecksumOfHugeFileCanBeCancelled(t *testing.T) {
	path := filepath.Join(testbed.Dir(t), "huge")
	testbed.WriteProgram(t, path, nil)
	testbed.Check(t, os.Truncate(path, 1<<40))
	temp := setTempRoot(t, testbed.Dir(t))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cmd := contain.CommandContext(ctx, path)
	cmd.SHA256, cmd.TempDirEnv = make([]byte, sha256.Size), []string{"SCRATCH"}
	result := make(chan error, 1)
	go func() { result <- cmd.Run() }()
	testbed.Await(t, "the start to be under way", func() bool { return len(entries(t, temp)) > 0 })
	cancel()
	if err := testbed.Receive(t, "the start to fail", result); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
