package main

import (
	"fmt"

	"github.com/contain/contain"
)

func (w *workload) defineDiagnosis() {
	c := w.cmd
	w.flags.BoolVar(&c.ShowArgs, "show-args", false, "put command lines into reports and messages; they may hold secrets")
	define(w.flags, &c.BeforeStop, nonEmpty("a command"), "before-stop", "after a timeout, run the shell command `CMD` with the live PIDs in CONTAIN_PIDS")
	define(w.flags, &c.BeforeStopTimeout, parseTimeLimit, "before-stop-timeout", "give that command `DURATION` (default 30s)")
	define(w.flags, &c.TimelinePath, parsePath, "timeline", "write what ran when, and what it used, to `FILE`: .html, or .json for Perfetto")
	define(w.flags, &c.SummaryPath, parsePath, "summary", "append a summary in Markdown to `FILE`")
	w.flags.BoolVar(&c.SampledLimits, "sampled-limits", false, "where the kernel cannot enforce --memory or --pids, watch the command and kill it")
	w.afterwards = append(w.afterwards, w.mentionHook)
}

// mentionHook says why the output of --before-stop may be missing.
func (w *workload) mentionHook(result *contain.Result) {
	switch hook := result.BeforeStop; {
	case hook == nil || w.quiet:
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
