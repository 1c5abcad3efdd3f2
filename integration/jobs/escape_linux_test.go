package jobs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestNoWayOutOfASandbox(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.must("start --name outside", u.Argv("publish outside hang")...)
	outside := u.Await("outside")
	// It can write to the state directory, and so connect on any kernel.
	box := sandbox(t) + "--waive unix-sockets --env CONTAIN_STATE_DIR --write " + u.state + " "
	u.must("start --name box --empty" + box)
	for _, via := range []string{"run" + box, "exec box "} {
		for _, attempt := range []string{"stop outside", "stop --kill outside", "pause outside", "signal outside KILL", "restart outside", "exec outside touch escaped", "exec box touch escaped"} {
			if r := u.contain(via + "contain " + attempt); r.status != 125 || !strings.Contains(r.errOut, "refused") {
				t.Errorf("%s, through %s: %+v", attempt, via, r)
			}
		}
		// A client of its own skips whatever the command would check.
		socket, _ := filepath.Glob(u.state + "/workloads/*.outside/control")
		client := `import socket,sys,os; os.chdir(os.path.dirname(sys.argv[1])); s=socket.socket(socket.AF_UNIX); s.connect("control"); s.send(sys.argv[2].encode()); print(s.recv(999))`
		for _, op := range []string{"kill", "enter", "recipe"} {
			if got := u.must(via+"/usr/bin/python3 -c", client, socket[0], `{"version":1,"op":"`+op+`"}`); !strings.Contains(got, "the caller is in a sandbox") {
				t.Errorf("%s, through %s: %s", op, via, got)
			}
		}
	}
	if outside.Exited() || u.Has("escaped") {
		t.Error("the sandbox reached the workload outside")
	}
	if got := u.must("exec box sh -c", `export CONTAIN_STATE_DIR=$TMPDIR/state; contain start --name own --empty && contain exec own echo inside && contain stop own`); got != "inside" {
		t.Errorf("a sandbox's own workload: %q", got)
	}
}

// restart would run outside the sandbox what that has chosen, and exec would hand it the caller's streams.
func TestASandboxsWorkloadIsNotTrusted(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.must("start --name box --empty --sandbox --waive unix-sockets --read " + filepath.Dir(testbed.Contain(t)))
	u.must("exec --leftovers keep --env CONTAIN_STATE_DIR=" + u.Path("inner") + " box contain start --name planted sleep 100")
	u.env = append(u.env, "CONTAIN_STATE_DIR="+u.Path("inner"))
	u.refused("the workload's supervisor is in a sandbox", "restart planted")
	u.refused("the workload's supervisor is in a sandbox", "exec planted true")
	u.env = u.env[:len(u.env)-1]
}

func TestAnotherToolsSandboxCannotEnter(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.must("start --name job --empty")
	filtered := func(line string) result {
		return u.finish(u.shell("fixture . refuse clone3 " + testbed.Contain(t) + " " + line))
	}
	for _, line := range []string{"exec job true", "restart job"} {
		if r := filtered(line); r.status != 125 || !strings.Contains(r.errOut, "seccomp filter") {
			t.Errorf("%s: %+v", line, r)
		}
	}
	if r := filtered("stop job"); r != (result{}) {
		t.Errorf("stop: %+v", r)
	}
}

func TestAMovedSocketIsRefused(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.must("start --name free --empty")
	u.must("start --name box --empty --sandbox")
	free, _ := filepath.Glob(u.state + "/workloads/*.free/control")
	box, _ := filepath.Glob(u.state + "/workloads/*.box/control")
	testbed.Check(t, os.Rename(box[0], box[0]+".real"))
	defer os.Rename(box[0]+".real", box[0])
	testbed.Check(t, os.Link(free[0], box[0]))
	u.refused("another workload's", "exec box true")
}
