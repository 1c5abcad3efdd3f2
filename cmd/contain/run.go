package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/report"
)

const runHelp = `
When contain exits, every process that the command started is dead, those that
detached themselves included. Until then the command behaves as it would alone.

Examples:
  contain run --timeout 10m -- npm test
  contain run --idle-timeout 2m --idle-on output,cpu -- make -j8
  contain run --leftovers fail -- go test ./...
  contain run --memory 2G --report report.json -- ./build.sh

A DURATION is written 90, 1.5, 500ms, 1m30s or 2d; a bare number is seconds.
CONTAIN_GRACE, CONTAIN_BACKEND and CONTAIN_CGROUP_PARENT set defaults.

The exit status is the command's, or:
  123  it succeeded, but left processes behind under --leftovers fail
  124  it timed out, was idle or used up its CPU time
  125  contain itself failed, or --lease-pid or --lease-fd ended the command
  126  it cannot be executed
  127  it was not found
  137  it ran out of memory
`
const execHelp = `
The command runs under the workload's limits, in its namespaces and sandbox,
with its directory, environment, stop signal and grace unless flags change them.
Its timeout ends what it started, and nothing else of the workload. It also ends
when contain does, and when the workload does. This needs Linux.

Examples:
  contain start --name job --empty --memory 4G --lease-pid $$
  contain exec --leftovers keep job -- sh -c 'npm run dev &'
  contain exec --timeout 10m job -- npm run e2e
  contain stop job

The exit status is that of "contain run". It is 125 if the workload is not
running, or ends first.
`

func runCommand() command {
	return command{
		name:       "run",
		args:       "[--] CMD [ARG...]",
		summary:    "Run a command, and end everything that it started",
		help:       runHelp,
		flagsFirst: true,
		define: func(flags *pflag.FlagSet) action {
			f := defineWorkload(flags, settings.Run)
			return func(args []string) (status, error) { return run(f, "", args) }
		},
	}
}

func execCommand() command {
	return command{
		name:       "exec",
		args:       "NAME [--] CMD [ARG...]",
		summary:    "Run a command inside a named workload",
		help:       execHelp,
		flagsFirst: true,
		define: func(flags *pflag.FlagSet) action {
			f := defineWorkload(flags, settings.Exec)
			return func(args []string) (status, error) {
				switch {
				case len(args) == 0 || args[0] == "":
					return f.refuse(errors.New("exec takes a workload's name and a command, as in: contain exec job -- make"))
				case len(args) > 1 && args[1] == "--":
					return run(f, resolve(args[0]), args[2:])
				case len(args) > 1 && len(args[1]) > 1 && args[1][0] == '-':
					return f.refuse(errors.New("flags go before the workload's name, as in: contain exec --timeout 1m job -- make"))
				}
				return run(f, resolve(args[0]), args[1:])
			}
		},
	}
}

// run runs a command, in the job with that name if there is one, and says how it went.
func run(f *workloadFlags, job string, args []string) (status, error) {
	w, err := f.workload(&contain.Cmd{Job: job, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Wrapper: true})
	if err == nil {
		err = w.SetCommand(args)
	}
	if err != nil {
		return f.refuse(err)
	}
	output := collect(w)
	err = w.Run()
	result := w.Result
	if line := outcome.Explain(w.Cmd, err); line != "" && (!w.Quiet || outcome.IsFailure(result, err)) {
		for _, line := range outcome.WithWaits(result, line) {
			complain(line)
		}
	}
	w.mentionRefusedForks()
	w.mentionHook()
	w.mentionSandbox(result)
	if w.Stats && result.Reason != report.StartFailed {
		say(formatStats(result))
	}
	return outcome.OfRun(w.Cmd, err), output.print(result)
}

// refuse also gives a caller that expects an object one for a command that never ran.
func (f *workloadFlags) refuse(err error) (status, error) {
	if f.wantJSON() {
		result := &contain.Result{Version: report.Version, Reason: report.StartFailed, Error: new(err.Error())}
		_ = printRun(result, contain.NewCapture(0), contain.NewCapture(0)) // err is the one to tell
	}
	return 0, err
}

// mentionHook says why the output of --before-stop may be missing.
func (w workload) mentionHook() {
	result := w.Result
	switch hook := result.BeforeStop; {
	case hook == nil || w.Quiet:
	case hook.Error != nil:
		complain("--before-stop failed: " + *hook.Error)
	case hook.CutShort:
		complain("--before-stop was cut short")
	case hook.Signal != nil:
		complain("--before-stop died of " + *hook.Signal)
	case hook.ExitCode != nil && *hook.ExitCode != 0:
		complain(fmt.Sprintf("--before-stop exited with status %d", *hook.ExitCode))
	}
}

// mentionRefusedForks explains a limit that ends nothing, and so has no other line.
func (w workload) mentionRefusedForks() {
	result := w.Result
	hits, limits := result.Usage.PIDsLimitHits, w.Resources
	if w.Quiet || hits == nil || *hits == 0 {
		return
	}
	limit := "a limit on processes and threads"
	// An enclosing limit can be the one that refused.
	if peak := result.Usage.PIDsPeak; limits != nil && limits.Pids != nil && limits.Pids.Limit != nil && *limits.Pids.Limit > 0 &&
		(peak == nil || *peak >= uint64(*limits.Pids.Limit)) {
		limit = fmt.Sprintf("its limit of %d processes and threads", *limits.Pids.Limit)
	}
	complain(fmt.Sprintf("the command hit %s; forks refused: %d", limit, *hits))
}

func formatStats(result *contain.Result) string {
	seconds := func(d report.Duration) string { return fmt.Sprintf("%.3fs", d.Seconds()) }
	count := func(n uint64) string { return strconv.FormatUint(n, 10) }
	usage := result.Usage
	return "\n" + strings.Join([]string{
		statsRow("real", result.Wall, seconds),
		statsRow("user", usage.CPUUser, seconds),
		statsRow("sys", usage.CPUSystem, seconds),
		statsRow("throttled", usage.CPUThrottled, seconds),
		statsRow("peak memory", usage.MemoryPeak, printable.Size),
		statsRow("max rss", usage.MaxRSS, printable.Size),
		statsRow("peak pids", usage.PIDsPeak, count),
		statsRow("disk read", usage.IORead, printable.Size),
		statsRow("disk written", usage.IOWrite, printable.Size),
		statsRow("oom kills", usage.OOMKills, count),
	}, "") + sampledStats(result.Sampled)
}

func sampledStats(s *report.Sampled) string {
	if s == nil {
		return ""
	}
	return statsRow("sampled peak", s.MemoryPeak, printable.Size)
}

func statsRow[T any](label string, value *T, format func(T) string) string {
	text := "not measured"
	if value != nil {
		text = format(*value)
	}
	return fmt.Sprintf("%-14s%s\n", label, text)
}
