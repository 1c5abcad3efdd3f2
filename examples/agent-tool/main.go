// Agent-tool is a shell tool for an agent. It runs one command that nobody has
// read, in a sandbox in the current repository, and prints the outcome as JSON.
// The command can build, test and commit, and is told what the sandbox refused.
//
//	agent-tool [flags] 'COMMAND'
//
// It exits with 0 whenever there is an outcome to give the agent, also if the
// command failed. On a machine that cannot enforce the limits it refuses to run
// anything: "contain doctor" says why, and -memory 0 -pids 0 does without them.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain"
	"github.com/contain/contain/report"
)

// A tool holds the rules, which the agent does not get to choose.
type tool struct {
	dir                  string
	timeout, idleTimeout time.Duration
	memory, pids         int64 // both 0 for no limits
	outputLimit          int
}

// An outcome is what the agent is told.
type outcome struct {
	Reason       report.Reason `json:"reason"`
	ExitCode     *int          `json:"exit_code"`
	Signal       *string       `json:"signal"`
	Output       string        `json:"output"` // the head and the tail, if there was too much
	DroppedBytes int64         `json:"dropped_bytes"`
	Leftovers    int           `json:"leftovers"` // background processes that were ended
	Error        *string       `json:"error"`

	Refused     []report.Denial      `json:"refused"`
	Unprotected []report.Unprotected `json:"unprotected"` // for a person to look at
}

// run returns an error only if the command could not be started under the rules.
func (t tool) run(ctx context.Context, command string) (outcome, error) {
	output := contain.NewCapture(t.outputLimit)
	cmd := contain.CommandContext(ctx, "sh", "-c", "--", command)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.dir, output, output
	// The profile also keeps back the agent's variables, which hold its keys.
	cmd.Sandbox = &contain.Sandbox{Profile: "dev", Explain: true}
	cmd.Timeout, cmd.Grace = t.timeout, time.Second
	if t.idleTimeout > 0 {
		cmd.IdleTimeout, cmd.IdleOn = t.idleTimeout, contain.OnOutput|contain.OnCPU // a silent compiler is not stuck
	}
	cmd.Resources = t.limits()
	if err := cmd.Start(); err != nil {
		return outcome{}, err
	}
	_ = cmd.Wait() // Result says all that the error would
	_, _, dropped := output.Parts()
	r := cmd.Result
	return outcome{r.Reason, r.ExitCode, r.Signal, output.String(), dropped, r.LeftoverCount, r.Error, r.Sandbox.Denied, r.Sandbox.Unprotected}, nil
}

func (t tool) limits() *specs.LinuxResources {
	if t.memory == 0 && t.pids == 0 {
		return nil
	}
	var limits specs.LinuxResources
	if t.memory != 0 {
		limits.Memory = &specs.LinuxMemory{Limit: &t.memory, Swap: &t.memory}
	}
	if t.pids != 0 {
		limits.Pids = &specs.LinuxPids{Limit: &t.pids}
	}
	return &limits
}

func main() {
	log.SetFlags(0)
	var t tool
	flag.DurationVar(&t.timeout, "timeout", 10*time.Minute, "the longest that a command may take")
	flag.DurationVar(&t.idleTimeout, "idle-timeout", time.Minute, "the longest that it may do nothing")
	flag.Int64Var(&t.memory, "memory", 2<<30, "its memory in bytes; 0 for no limit")
	flag.Int64Var(&t.pids, "pids", 1024, "its processes and threads; 0 for no limit")
	flag.IntVar(&t.outputLimit, "output", 16<<10, "how many bytes of its output to keep")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: agent-tool [flags] 'COMMAND'")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() != 1 {
		flag.Usage()
		os.Exit(2)
	}
	result, err := t.run(context.Background(), flag.Arg(0))
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(result)
	}
	if err != nil {
		log.Fatal(err)
	}
}
