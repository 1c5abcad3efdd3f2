package sandbox_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

const allProtections = "read write metadata network unix-sockets cgroup signals trace privileges terminal"

func TestBadUsageRunsNothing(t *testing.T) {
	dir := testbed.Dir(t)
	for flags, want := range map[string]string{
		"--read /usr":                     "--read has no effect without --sandbox",
		"--write .":                       "--write has no effect without --sandbox",
		"--network none":                  "--network has no effect without --sandbox",
		"--pid-namespace --waive cgroup":  "--waive has no effect without --sandbox",
		"--sandbox --read absent":         `/absent": no such file`,
		"--sandbox --write /etc/passwd/x": `write "/etc/passwd/x": not a directory`,
		"--sandbox --read=":               "want a path",
		"--sandbox --network lan":         "want none or host",
		"--sandbox --waive all":           `cannot waive "all"`,
		"--sandbox --backend pgroup":      "pgroup",
		"--sandbox --write /":             `cgroup (the writable path "/" overlaps`,
	} {
		output := expect(t, caller{}.run(t, dir, append(strings.Fields(flags), "touch", "ran")...), 125, want)
		if _, err := os.Stat(dir + "/ran"); err == nil || strings.Count(output, "\n") != 1 {
			t.Fatalf("%s: the command ran, or this is not one line: %s", flags, output)
		}
	}
}

func TestReportListsProtections(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		dir := testbed.Dir(t)
		expect(t, c.sandbox(t, dir, "--waive", "terminal", "--report", "report", "true"), 0)
		got := testbed.ReadReport(t, dir+"/report").Sandbox
		enforced := slices.DeleteFunc(strings.Fields(allProtections), func(p string) bool { return slices.Contains(c.lacks(), p) })
		if got == nil || !slices.Equal(got.Enforced, enforced) || !slices.Equal(got.Waived, c.lacks()) {
			t.Errorf("got %+v, want %v enforced and %v waived", got, enforced, c.lacks())
		}
	})
}

func TestFailsClosed(t *testing.T) {
	for _, c := range []caller{{without: "namespaces"}, {without: "landlock"}} {
		dir := testbed.Dir(t)
		expect(t, c.run(t, dir, "--sandbox", "touch", "ran"), 125, "no "+strings.Replace(c.without, "l", "L", 1), "waive "+strings.Join(c.lacks(), ","))
		expect(t, c.run(t, dir, "--sandbox", "--waive", "cgroup", "touch", "ran"), 125, c.lacks()[0])
		if c.without == "namespaces" {
			expect(t, c.run(t, dir, "--pid-namespace", "touch", "ran"), 125, "cannot create a user namespace")
			expect(t, c.sandbox(t, dir, "--pid-namespace", "touch", "ran"), 125, "cannot create a user namespace")
		}
		if _, err := os.Stat(dir + "/ran"); err == nil {
			t.Errorf("without %s, the command ran", c.without)
		}
	}
}

// The VM's script switches user namespaces off before it runs this test.
func TestUserNamespacesSwitchedOff(t *testing.T) {
	if os.Getenv("CONTAIN_TEST_USERNS") != "off" {
		t.Skip("the vm bed runs this test, in a step of its own")
	}
	dir, lacks := testbed.Dir(t), strings.Join(caller{without: "namespaces"}.lacks(), ",")
	expect(t, caller{}.run(t, dir, "--sandbox", "true"), 125, "no namespaces (cannot create", "waive "+lacks)
	expect(t, caller{}.run(t, dir, "--sandbox", "--waive", lacks, "true"), 0)
}

func TestLibraryRefusal(t *testing.T) {
	cmd := contain.Command("true")
	cmd.Dir, cmd.Sandbox = "/", &contain.Sandbox{}
	if err := cmd.Run(); !errors.Is(err, errors.ErrUnsupported) || cmd.Result.Sandbox != nil {
		t.Errorf("Run = %v, with the protections %v", err, cmd.Result.Sandbox)
	}
}

func TestPooledSupervisorIsLeftUnconfined(t *testing.T) {
	needSandbox(t)
	pool := contain.NewPool(1)
	defer pool.Close()
	secret := writeFile(t, testbed.Dir(t)+"/secret", "")
	for _, sandbox := range []*contain.Sandbox{{}, nil, {}, nil} {
		cmd := contain.Command("cat", secret)
		cmd.Dir, cmd.Pool, cmd.Sandbox = testbed.Dir(t), pool, sandbox
		_ = cmd.Run()
		if want := map[bool]int{true: 0, false: 1}[sandbox == nil]; cmd.ProcessState.ExitCode() != want {
			t.Errorf("sandbox %v: %+v", sandbox, cmd.Result)
		}
	}
}

// Inside, the cgroup tree is read-only, as it is in a container.
func TestContainInsideSandbox(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		expect(t, c.sandbox(t, testbed.Dir(t), testbed.Contain(t), "run", "sh", "-c", "exit 7"), 7)
	})
}

func TestProtectionsForetellTheReport(t *testing.T) {
	needSandbox(t)
	var available []string
	for _, p := range contain.Protections() {
		if p.Available {
			available = append(available, p.Name)
		}
	}
	cmd := contain.Command("true")
	cmd.Dir, cmd.Sandbox = testbed.Dir(t), &contain.Sandbox{}
	testbed.Check(t, cmd.Run())
	if got := cmd.Result.Sandbox.Enforced; !slices.Equal(got, available) {
		t.Errorf("%v were enforced, and %v foretold", got, available)
	}
}

func TestTemporaryDirectoryIsRemoved(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		parent := testbed.Dir(t)
		cmd := c.sandbox(t, testbed.Dir(t), "sh", "-ec", `cd "$TMPDIR"; mkdir -p a/b; touch a/b/c; chmod 0 a/b a`)
		cmd.Env = append(os.Environ(), "TMPDIR="+parent)
		expect(t, cmd, 0)
		if left, _ := os.ReadDir(parent); len(left) > 0 {
			t.Errorf("%v is left", left)
		}
	})
}

func TestSlashTmpIsPrivate(t *testing.T) {
	outside := writeFile(t, testbed.Dir(t)+"/file", "")
	dir, err := os.MkdirTemp("/var/tmp", "contain-test-") // nothing that it is given may be in /tmp
	testbed.Check(t, err)
	defer os.RemoveAll(dir)
	cmd := caller{root: true}.sandbox(t, dir, "sh", "-ec", `test ! -e "$0"; touch /tmp/new; echo "$TMPDIR" /tmp/*`, outside)
	expect(t, cmd, 0, "/tmp /tmp/new\n")
}

func TestOnlyNamedDescriptors(t *testing.T) {
	needSandbox(t)
	eachCaller(t, func(t *testing.T, c caller) {
		dir := testbed.Dir(t)
		log, err := os.Create(testbed.Dir(t) + "/log")
		testbed.Check(t, err)
		defer log.Close()
		testbed.Check(t, log.Chmod(0o666))
		cmd := c.sandbox(t, dir, "sh", "-c", "exec >/dev/stdout; exec ls -m /proc/self/fd") // 3 is ls's own
		cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{log, nil, log}
		err = cmd.Run()
		if got, _ := os.ReadFile(log.Name()); err != nil || string(got) != "0, 1, 2, 3\n" {
			t.Errorf("descriptors %q, %v", got, err)
		}
	})
	file, err := os.Open(writeFile(t, testbed.Dir(t)+"/file", "named"))
	testbed.Check(t, err)
	defer file.Close()
	cmd := contain.Command("sh", "-c", "cat <&3")
	cmd.Dir, cmd.Sandbox, cmd.ExtraFiles = testbed.Dir(t), &contain.Sandbox{}, []*os.File{file}
	if got, err := cmd.CombinedOutput(); err != nil || string(got) != "named" {
		t.Errorf("descriptor 3 held %q, %v", got, err)
	}
}

func TestNullStreamLeadsNowhere(t *testing.T) {
	path := testbed.Dir(t) + "/null" // never the machine's own
	err := unix.Mknod(path, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 3)))
	null, openErr := os.Open(path)
	if err != nil || openErr != nil {
		testbed.SkipFor(t, testbed.VM, "needs to make a device")
	}
	defer null.Close()
	const script = `[ "$(stat -Lc %d:%i /dev/stdin)" = "$(stat -c %d:%i /dev/null)" ] && echo its own`
	cmd := caller{root: true}.sandbox(t, testbed.Dir(t), "sh", "-c", script)
	cmd.Stdin = null
	expect(t, cmd, 0, "its own")
}

func TestPathsThroughLinksAndSingleFiles(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		dir, other := testbed.Dir(t), testbed.Dir(t)
		writeFile(t, other+"/real/data", "linked ")
		writeFile(t, other+"/log", "")
		writeFile(t, other+"/secret", "")
		writeFile(t, other+"/bin/real", "#!/bin/sh -e\ncat $1/link/data; echo x >$1/log; ! cat $1/secret 2>/dev/null && echo ran")
		testbed.Check(t, os.Symlink("real", other+"/link"))
		testbed.Check(t, os.Symlink("bin/real", other+"/program"))
		c.own(t, other)
		expect(t, c.sandbox(t, dir, "--read", other+"/link", "--write", other+"/log", other+"/program", other), 0, "linked ran")
	})
}
