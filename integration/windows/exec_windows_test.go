package windows_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/windows"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o755); err != nil {
		t.Fatal(err)
	}
}

func TestSameAsOSExec(t *testing.T) {
	program, dir := testbed.Fixture(t), testbed.Dir(t)
	image, _ := os.ReadFile(program)
	write(t, filepath.Join(dir, "a tool.exe"), image)
	write(t, filepath.Join(dir, "text.exe"), []byte("not a program"))

	for name, c := range map[string]struct {
		path, dir, input, line string
		args, env              []string
	}{
		"quoting":           {args: []string{"args", "", "a b", `"`, `\"`, `c:\dir\`, `c:\a dir\`, "\t", "é世界🙂", "%PATH%", "a&b", "x\ny"}},
		"own command line":  {line: `fixture . args "a b" c`},
		"environment":       {args: []string{"env"}, env: []string{"b=1", "Name=first", "NAME=second", "a_=é", "aB="}},
		"directory":         {args: []string{"pwd"}, dir: dir},
		"input":             {args: []string{"cat"}, input: strings.Repeat("\x00\x1a\r\n", 100_000)},
		"both streams":      {args: []string{"say", "a", "warn", "b", "flood", "3000000", "warn", "c"}},
		"exit 259":          {args: []string{"exit", "259"}},
		"32-bit exit":       {args: []string{"exit", "-1073741819"}},
		"no extension":      {path: strings.TrimSuffix(program, ".exe"), args: []string{"say", "found"}},
		"relative to Dir":   {path: `.\a tool`, dir: dir, args: []string{"say", "found"}},
		"rooted":            {path: dir[2:] + `\a tool.exe`, dir: dir, args: []string{"say", "found"}},
		"missing":           {path: filepath.Join(dir, "missing.exe")},
		"missing in PATH":   {path: "no-such-program"},
		"missing extension": {path: `.\missing`, dir: dir},
		"not a program":     {path: filepath.Join(dir, "text.exe")},
		"NUL":               {args: []string{"a\x00b"}},
	} {
		t.Run(name, func(t *testing.T) {
			path, args := cmp.Or(c.path, program), append([]string{"."}, c.args...)
			theirs, ours := exec.Command(path, args...), contain.Command(path, args...)
			theirs.Dir, theirs.Env, theirs.Stdin, theirs.SysProcAttr = c.dir, c.env, strings.NewReader(c.input), &syscall.SysProcAttr{CmdLine: c.line}
			ours.Dir, ours.Env, ours.Stdin, ours.SysProcAttr = c.dir, c.env, strings.NewReader(c.input), theirs.SysProcAttr
			want, wantErr := theirs.CombinedOutput()
			got, err := ours.CombinedOutput()
			if !bytes.Equal(got, want) {
				t.Errorf("the output is %.500q, want %.500q", got, want)
			}
			if errors.Is(wantErr, exec.ErrNotFound) {
				if !errors.Is(err, exec.ErrNotFound) {
					t.Errorf("the error is %v, want %v", err, wantErr)
				}
			} else if fmt.Sprint(err) != fmt.Sprint(wantErr) || ours.ProcessState.ExitCode() != theirs.ProcessState.ExitCode() {
				t.Errorf("the error is %v, want %v", err, wantErr)
			}
		})
	}
}

func TestExitStatuses(t *testing.T) {
	newHost(t, "exit -1073741819").start().wait(0xc0000005)

	dir := testbed.Dir(t)
	for program, status := range map[string]int{"no-such-program": 127, `.\missing`: 127, `.\missing.exe`: 127, `.\missing.cmd`: 127} {
		cmd := exec.Command(testbed.Contain(t), "run", "--", program)
		cmd.Dir = dir
		if output, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != status || !bytes.Contains(output, []byte(program)) {
			t.Errorf("%s: %v after %q, want %d", program, cmd.ProcessState, output, status)
		}
	}
}

func TestBatchArguments(t *testing.T) {
	dir := filepath.Join(testbed.Dir(t), "a & (b)")
	os.Mkdir(dir, 0o755)
	script := fmt.Appendf(nil, "@\"%s\" . args %%*\r\n", testbed.Fixture(t))
	write(t, filepath.Join(dir, "tool.cmd"), script)
	write(t, filepath.Join(dir, "other.BAT"), script)
	run := func(t *testing.T, name string, args ...string) {
		cmd := contain.Command(dir+`\`+name, args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), `TRAP="&echo>injected&"`)
		got, err := cmd.CombinedOutput()
		if want := fmt.Sprintf("%q\n", args); err != nil || string(got) != want {
			t.Errorf("the script printed %q and returned %v, want %q", got, err, want)
		}
		if os.Remove(filepath.Join(dir, "injected")) == nil {
			t.Error("an argument became a command")
		}
	}
	run(t, "tool.cmd", "plain", "", "a b", "--flag=a,b;c", `dir\`, `a dir\`, "é", "^", "(", ")", "!TRAP!",
		"&echo>injected", "|echo>injected", ">injected", "a &echo>injected", "last")
	for _, name := range []string{"tool", "other.BAT", "tool.cmd.", "tool.cmd . "} {
		t.Run("named "+name, func(t *testing.T) { run(t, name, "&echo>injected") })
	}
	for _, arg := range []string{`"&echo>injected&"`, "%TRAP%", "a\necho>injected", "a\rb"} {
		cmd := contain.Command(filepath.Join(dir, "tool.cmd"), "first", arg)
		cmd.Dir = dir
		if err := cmd.Run(); err == nil || !strings.Contains(err.Error(), "argument 2 holds") || cmd.Result.Reason != report.StartFailed {
			t.Errorf("%q: Run returned %v", arg, err)
		}
	}
}

func TestToken(t *testing.T) {
	var token syscall.Token
	if err := syscall.OpenProcessToken(syscall.Handle(windows.CurrentProcess()), syscall.TOKEN_ALL_ACCESS, &token); err != nil {
		t.Fatal(err)
	}
	defer token.Close()
	cmd, _ := command(t, "say hello")
	cmd.SysProcAttr = &syscall.SysProcAttr{Token: token}
	if got, err := cmd.Output(); err != nil || string(got) != "hello\n" {
		t.Errorf("Output returned %q, %v", got, err)
	}
}

func TestRefusals(t *testing.T) {
	for name, change := range map[string]func(*contain.Cmd){
		"ExtraFiles":   func(c *contain.Cmd) { c.ExtraFiles = []*os.File{os.Stdin} },
		"PTY":          func(c *contain.Cmd) { c.PTY = true },
		"StopLeader":   func(c *contain.Cmd) { c.StopTarget = contain.StopLeader },
		"StopSignal":   func(c *contain.Cmd) { c.StopSignal = syscall.SIGHUP },
		"Backend":      func(c *contain.Cmd) { c.Backend = report.Cgroup },
		"CgroupParent": func(c *contain.Cmd) { c.CgroupParent = `C:\` },
		"Sandbox":      func(c *contain.Cmd) { c.Sandbox = &contain.Sandbox{} },
		"PIDNamespace": func(c *contain.Cmd) { c.PIDNamespace = true },
		"CPU shares": func(c *contain.Cmd) {
			c.Resources = &specs.LinuxResources{CPU: &specs.LinuxCPU{Shares: new(uint64(2))}}
		},
		"handles": func(c *contain.Cmd) {
			c.SysProcAttr = &syscall.SysProcAttr{AdditionalInheritedHandles: []syscall.Handle{4}}
		},
		"breakaway": func(c *contain.Cmd) {
			c.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_BREAKAWAY_FROM_JOB}
		},
	} {
		cmd, o := command(t, "touch ran")
		change(cmd)
		if err := cmd.Run(); !errors.Is(err, errors.ErrUnsupported) || o.Has("ran") {
			t.Errorf("%s: Run returned %v; the command ran: %v", name, err, o.Has("ran"))
		}
	}
}
