package mcp_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/contain/contain/integration/gauntlet"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

// An escapee is one of the gauntlet's escapes, under way in a call of its own.
type escapee struct {
	escape string
	dir    string
	name   string // of all its processes, and of no other
	id     string
	cancel context.CancelFunc
}

// alive goes by a lock too, which tells of processes that are too quick to list.
func (e *escapee) alive() bool {
	lock, err := os.Open(e.dir + "/lock")
	if err == nil {
		defer lock.Close()
		defer syscall.Flock(int(lock.Fd()), syscall.LOCK_UN)
		if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
			return true
		}
	}
	for s := range procfs.All() {
		if s.Name == e.name {
			return true
		}
	}
	return false
}

func (c *client) commandFor(e *escapee, script string) string {
	testbed.Check(c.t, errors.Join(os.Mkdir(e.dir, 0o755), os.Symlink(testbed.Fixture(c.t), e.dir+"/"+e.name)))
	return fmt.Sprintf("%s/%s %[1]s %[3]s", e.dir, e.name, script)
}

// background leaves a process that belongs to no call any more, but only to the job.
func (c *client) background() *escapee {
	e := &escapee{escape: "background", dir: c.Path("background"), name: "m" + rand.Text()[:12]}
	c.run(c.commandFor(e, "detached [ lock lock publish escapee hang ] await escapee.pid"))
	if !e.alive() {
		c.t.Fatal("the background process was not kept")
	}
	return e
}

// escape starts every escape. If blocking is set, their calls are left open.
func (c *client) escape(blocking bool) (all []*escapee) {
	for escape, script := range gauntlet.Scripts() {
		e := &escapee{escape: escape, dir: c.Path(escape), name: "m" + rand.Text()[:12]}
		args := arguments{"command": "exec " + c.commandFor(e, script+" hang"), "wait_s": 0}
		if blocking {
			var ctx context.Context
			ctx, e.cancel = context.WithCancel(c.t.Context())
			args["wait_s"] = 100
			go c.try(ctx, "run", args)
		} else {
			e.id = c.call("run", args).ID
		}
		all = append(all, e)
	}
	for _, e := range all {
		testbed.Await(c.t, e.escape+" to be ready", func() bool { return c.Has(e.escape + "/escapee.pid") })
		if !e.alive() {
			c.t.Fatalf("%s is dead before the ending", e.escape)
		}
	}
	return all
}

func TestEscapesDieOnStop(t *testing.T) {
	c := connect(t)
	all := c.escape(false)
	for i, e := range all {
		if r := c.call("stop", arguments{"id": e.id}); r.Reason != "canceled" || e.alive() {
			t.Errorf("%s: %s; alive: %t", e.escape, r.text, e.alive())
		}
		if next := i + 1; next < len(all) && !all[next].alive() {
			t.Errorf("%s took %s with it", e.escape, all[next].escape)
		}
	}
}

func TestEscapesDieOnCancellation(t *testing.T) {
	c := connect(t)
	all := c.escape(true)
	for _, e := range all {
		e.cancel()
	}
	for _, e := range all {
		testbed.Await(t, e.escape+" to die", func() bool { return !e.alive() })
	}
	c.run("true")
}

func TestEscapesDieOnDisconnection(t *testing.T) {
	c := connect(t)
	all := append(c.escape(false), c.background())
	if err := testbed.Within(t, "the server to exit", c.Close); err != nil {
		t.Error(err)
	}
	for _, e := range all {
		if e.alive() {
			t.Errorf("%s outlived the server", e.escape)
		}
	}
}

func TestEscapesDieWhenTheServerIsKilled(t *testing.T) {
	c := connect(t)
	all := append(c.escape(true), c.background())
	testbed.Check(t, c.server.Process.Kill())
	for _, e := range all {
		testbed.Await(t, e.escape+" to die", func() bool { return !e.alive() })
	}
}
