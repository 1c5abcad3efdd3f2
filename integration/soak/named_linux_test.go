package soak_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
	"github.com/contain/contain/stack"
)

// patience bounds a trial of a detached workload, which nothing else would end.
const patience = time.Minute

// runService starts a command that keeps exiting and is started again, and ends it by its name.
func (tr *trial) runService() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	argv := tr.argv(fmt.Sprint(tr.script, " pause ", tr.moment.Nanoseconds()/3, "ns"))
	cmd := contain.Command(argv[0], argv[1:]...)
	cmd.Name, cmd.Detach, cmd.Dir, cmd.LeasePID = tr.name, true, tr.work, os.Getpid()
	cmd.Service, cmd.Grace, cmd.Linger = &contain.Service{Restart: contain.RestartAlways}, 30*time.Millisecond, time.Millisecond
	tr.house(cmd)
	ending, restart := tr.choose("stop", "kill", "helper"), tr.draw("restart", 2)
	err := cmd.Start()
	if err == nil && restart {
		if cmd, err = contain.RestartCommand(ctx, tr.name); err == nil {
			err = cmd.Start()
		}
	}
	if err != nil {
		return err
	}
	<-time.After(tr.moment)
	end := named.Stop
	switch ending {
	case "kill":
		end = named.Kill
	case "helper":
		tr.killHelper(cmd.Process.Pid)
	}
	w, err := end(ctx, tr.name)
	if err != nil {
		return err
	}
	if ending == "helper" {
		return errors.Join(judgeLoss(w.Report), tr.findLiving(), tr.discard(cmd))
	}
	return errors.Join(judge(w.Report, report.Canceled, report.Exit), tr.findLiving(), tr.discard(cmd))
}

// runStack brings up two services and a task between them, and takes them down, perhaps before they are up.
func (tr *trial) runStack() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	service, _ := json.Marshal(tr.argv(tr.script + " hang"))
	task, _ := json.Marshal(tr.argv(tr.script + " exit 0"))
	privacy := ""
	if tr.draw("private", 2) {
		privacy = fmt.Sprintf("private = true\nshare = [%q, %q]", tr.dir, testbed.Fixture(tr.t))
	}
	file := fmt.Sprintf(`%s
grace = "30ms"
linger = "1ms"
services.db = { command = %s }
tasks.migrate = { command = %s, after = ["db"] }
services.web = { command = %[2]s, after = ["migrate"] }
`, privacy, service, task)
	if err := os.WriteFile(filepath.Join(tr.work, "contain.toml"), []byte(file), 0o644); err != nil {
		return err
	}
	s, err := stack.Find(tr.work)
	if err != nil {
		return err
	}
	starting, interrupt := context.WithCancel(ctx)
	defer interrupt()
	ending := tr.choose("down", "interrupt", "helper")
	if ending == "interrupt" {
		defer time.AfterFunc(tr.moment, interrupt).Stop()
	}
	if err = s.Up(starting, stack.Options{}); errors.Is(err, context.Canceled) {
		err = nil
	}
	if err == nil && ending == "helper" {
		var w named.Workload
		if w, err = named.Inspect(ctx, s.Workload("web")); err == nil && w.PID != nil {
			tr.killHelper(*w.PID)
		}
	}
	return errors.Join(err, s.Down(ctx), tr.findLiving())
}
