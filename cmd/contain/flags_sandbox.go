package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
)

func (w *workload) defineSandbox() {
	var sandbox contain.Sandbox
	wanted := w.flags.Bool("sandbox", false, "confine the command's files and network, and leave it no way out (Linux)")
	settings := pflag.NewFlagSet("", pflag.ContinueOnError) // each of which needs --sandbox
	settings.SortFlags = false
	define(settings, &sandbox.Read, addPath(&sandbox.Read), "read", "let the sandbox read `PATH` too; may be repeated")
	define(settings, &sandbox.Write, addPath(&sandbox.Write), "write", "let the sandbox read and write `PATH` too; may be repeated")
	defineChoice(settings, &sandbox.HostNetwork, []choice[bool]{{"none", false}, {"host", true}},
		"network", "the sandbox's `NETWORK`: none or host (default none)")
	settings.Func("waive", "`LIST` of protections that the sandbox may do without; see contain doctor", func(list string) error {
		for name := range strings.SplitSeq(list, ",") {
			sandbox.Waive = append(sandbox.Waive, strings.TrimSpace(name))
		}
		return nil
	})
	w.flags.AddFlagSet(settings)
	w.flags.BoolVar(&w.cmd.PIDNamespace, "pid-namespace", false, "give the command a PID namespace, which ends even if contain and its supervisor are killed (Linux)")
	w.checks = append(w.checks, func() (err error) {
		if *wanted {
			w.cmd.Sandbox = &sandbox
			return nil
		}
		settings.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				err = cmp.Or(err, fmt.Errorf("--%s has no effect without --sandbox", flag.Name))
			}
		})
		return err
	})
}

func addPath(paths *[]string) func(string) ([]string, error) {
	return func(text string) ([]string, error) {
		path, err := parsePath(text)
		return append(*paths, path), err
	}
}
