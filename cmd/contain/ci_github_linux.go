package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/state/history"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// github is both hooks of GitHub's runner. The first adopts the job's worker, of
// which every step and action descends. The second finds that done.
func (r *runner) github(args []string) (status, error) {
	if len(args) > 0 {
		return 0, errors.New("ci github takes only flags")
	}
	lineage, err := upToWorker()
	if err != nil {
		return 0, err
	}
	worker := lineage[len(lineage)-1]
	program, err := os.Readlink("/proc/" + strconv.Itoa(worker) + "/exe")
	if err != nil {
		return 0, err
	}
	// A runner has one job at a time, and its worker lies in ROOT/bin or ROOT/bin.VERSION.
	name := "github-" + digest(filepath.Dir(filepath.Dir(program)))
	switch job, err := named.Inspect(context.Background(), name); {
	case err == nil && job.PID != nil && *job.PID == worker:
		account := accountSoFar(job, lineage)
		sayAccount(account, "to be ended with it")
		// The supervisor's own summary would come after the runner has read this file.
		if err := appendTo("GITHUB_STEP_SUMMARY", history.New(wire.Diagnosis{Title: "The job"}).Summary(account)); err != nil {
			complain(err.Error())
		}
		return 0, nil
	case err == nil && job.State != named.Ended:
		r.endCrashed(name)
	}
	r.cmd.Adopt = worker
	if err := r.begin(name, nil); err != nil {
		return 0, err
	}
	if s := r.detach(); s != 0 {
		return s, nil
	}
	return 0, appendTo("GITHUB_ENV", []byte(stateVariable+"="+r.ownDir(name)+"\n"))
}

// upToWorker lists this process and its ancestors, up to the runner's worker.
func upToWorker() (lineage []int, err error) {
	for pid := os.Getpid(); pid > 1 && err == nil; {
		var s procfs.Stat
		if s, err = procfs.ReadStat(pid); s.Name == "Runner.Worker" {
			return append(lineage, pid), nil
		}
		lineage, pid = append(lineage, pid), s.Parent
	}
	return nil, errors.New("ci github must be run by a hook of GitHub's runner, and no Runner.Worker is among its ancestors")
}

// appendTo writes to one of the files through which a step speaks to the runner.
func appendTo(variable string, text []byte) error {
	path := os.Getenv(variable)
	if path == "" {
		return fmt.Errorf("the runner has not set %s", variable)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

// accountSoFar is as much of a result as a job has while its last hook, with that lineage, is running.
func accountSoFar(job named.Workload, lineage []int) *contain.Result {
	leaked := slices.DeleteFunc(job.Processes, func(p report.Process) bool { return slices.Contains(lineage, p.PID) })
	result := &contain.Result{Reason: report.Exit, Leftovers: leaked[:min(len(leaked), report.MaxListed)], LeftoverCount: len(leaked)}
	if job.Started != nil {
		result.Wall = &report.Duration{Duration: time.Since(*job.Started)}
	}
	leaf, err := cgroup.Of(*job.PID)
	if err != nil {
		return result
	}
	read := func(file, key string) *uint64 {
		counters, _ := leaf.Parent().Counters(file) // the cgroup may lack its controller
		if n, ok := counters[key]; ok {
			return &n
		}
		return nil
	}
	spent := func(key string) *report.Duration {
		if n := read("cpu.stat", key); n != nil {
			return &report.Duration{Duration: time.Duration(*n) * time.Microsecond}
		}
		return nil
	}
	result.Usage = report.Usage{CPUUser: spent("user_usec"), CPUSystem: spent("system_usec"), MemoryPeak: read("memory.peak", ""), PIDsPeak: read("pids.peak", "")}
	return result
}
