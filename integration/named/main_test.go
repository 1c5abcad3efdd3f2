// Package named_test tests named workloads from outside, on real processes.
package named_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "play" {
		play(os.Args[2], os.Args[3:])
	}
	if len(os.Args) > 2 && os.Args[1] == "release" {
		cmd := contain.Command(os.Args[2], os.Args[3:]...)
		cmd.Name = "web"
		err := cmd.Start()
		if err == nil {
			err = cmd.Process.Release()
		}
		if err != nil {
			log.Fatal(err)
		}
		return
	}
	testbed.Main(m)
}

// play is a server that gets ready when the test creates the file "go" in dir.
func play(dir string, args []string) {
	time.AfterFunc(100*time.Second, func() { os.Exit(99) })
	temporary := filepath.Join(dir, "server")
	os.WriteFile(temporary, []byte(strconv.Itoa(os.Getpid())), 0o644)
	os.Rename(temporary, temporary+".pid")
	fmt.Println("warming up")
	for _, err := os.Stat(filepath.Join(dir, "go")); err != nil; _, err = os.Stat(filepath.Join(dir, "go")) {
		time.Sleep(2 * time.Millisecond)
	}
	switch args[0] {
	case "serve":
		fmt.Println(http.ListenAndServe(args[1], http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	case "say":
		fmt.Fprintln(os.Stderr, args[1])
	default:
		playUnix(args[0])
	}
	time.Sleep(time.Hour)
}

// A user runs contain with a state directory of their own.
type user struct {
	*testbed.Observer
	t     testing.TB
	state string
	env   []string
	as    func(*exec.Cmd) *exec.Cmd
}

func newUser(t testing.TB) *user {
	u := &user{Observer: testbed.Observe(t), t: t, state: filepath.Join(testbed.Dir(t), "s")}
	u.as = func(cmd *exec.Cmd) *exec.Cmd { return cmd }
	u.env = []string{"CONTAIN_STATE_DIR=" + u.state}
	t.Cleanup(func() { u.try("stop", "--all", "--kill") })
	return u
}

func (u *user) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testbed.Contain(u.t), args...)
	cmd.Env = append(os.Environ(), u.env...)
	return u.as(cmd)
}

type outcome struct {
	status         int
	stdout, stderr string
}

// begin starts contain. Its outcome comes once it has exited and its pipes have ended.
func (u *user) begin(args ...string) (*exec.Cmd, <-chan outcome) {
	u.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		u.t.Fatal(err)
	}
	done := make(chan outcome, 1)
	go func() {
		cmd.Wait()
		done <- outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	}()
	return cmd, done
}

func (u *user) try(args ...string) outcome {
	u.t.Helper()
	_, done := u.begin(args...)
	return testbed.Receive(u.t, "contain "+args[0], done)
}

// want runs contain, and checks its status and that its standard error has each of texts.
func (u *user) want(status int, args []string, texts ...string) outcome {
	u.t.Helper()
	return u.check(u.try(args...), status, texts...)
}

func (u *user) check(got outcome, status int, texts ...string) outcome {
	u.t.Helper()
	if got.status != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(got.stderr, text) }) {
		u.t.Fatalf("got status %d, want %d and %q in:\n%s", got.status, status, texts, got.stderr)
	}
	return got
}

func (u *user) ok(args ...string) string {
	u.t.Helper()
	return u.want(0, args).stdout
}

// fixture returns contain's arguments: the words of flags, and a fixture with script.
func (u *user) fixture(flags, script string) []string {
	return slices.Concat(strings.Fields(flags), []string{"--"}, u.Argv(script))
}

// server is the same for [play].
func (u *user) server(flags string, args ...string) []string {
	self, err := os.Executable()
	if err != nil {
		u.t.Fatal(err)
	}
	return slices.Concat(strings.Fields(flags), []string{"--", self, "play", u.Dir}, args)
}

func (u *user) decode(text string, into any) {
	u.t.Helper()
	if err := json.Unmarshal([]byte(text), into); err != nil {
		u.t.Fatalf("%v in %q", err, text)
	}
}

func (u *user) list() []named.Workload {
	u.t.Helper()
	var listing struct{ Workloads []named.Workload }
	u.decode(u.ok("ps", "--json"), &listing)
	return listing.Workloads
}

func (u *user) inspect(name string) (w named.Workload) {
	u.t.Helper()
	u.decode(u.ok("tree", "--json", name), &w)
	return w
}

func (u *user) wantState(name string, state named.State) {
	u.t.Helper()
	if w := u.inspect(name); w.State != state {
		u.t.Fatalf("%s is %s, want %s", name, w.State, state)
	}
}

func (u *user) wantEnding(name string, status int, reason report.Reason) (result report.Report) {
	u.t.Helper()
	u.decode(u.want(status, []string{"wait", "--json", name}).stdout, &result)
	if result.Reason != reason {
		u.t.Fatalf("%s ended with reason %s, want %s", name, result.Reason, reason)
	}
	return result
}

// file returns the path of a file in a workload's directory.
func (u *user) file(name, file string) string {
	u.t.Helper()
	dirs, err := filepath.Glob(filepath.Join(u.state, "workloads", "*."+name))
	if err != nil || len(dirs) != 1 {
		u.t.Fatalf("directories of %s: %v, %v", name, dirs, err)
	}
	return filepath.Join(dirs[0], file)
}

// listen returns a listener on loopback, and its port.
func listen(t testing.TB, host string) (net.Listener, string) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if opErr, ok := errors.AsType[*net.OpError](err); ok && host == "::1" {
		testbed.SkipFor(t, testbed.VM, "needs IPv6 loopback: "+opErr.Error())
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func freePort(t testing.TB, host string) string {
	listener, _ := listen(t, host) // or skip
	listener.Close()
	return testbed.FreePort(t, host)
}
