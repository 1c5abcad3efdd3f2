package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
)

const gcHelp = `
A workload is ownerless when both of the processes of contain that guard it
have been killed. A cgroup is ended only if contain made it, it
belongs to this user, and no process holds its lock. So gc is safe to run while
other workloads run or start.

On Linux, a started workload whose state directory was deleted is stopped too.

CONTAIN_CGROUP_PARENT sets the default of --cgroup-parent.
`

func gcCommand() command {
	return command{
		name:    "gc",
		summary: "End ownerless workloads, and remove old records and logs",
		help:    gcHelp,
		define: func(flags *pflag.FlagSet) action {
			options := named.CollectOptions{OlderThan: 24 * time.Hour, CgroupParent: os.Getenv("CONTAIN_CGROUP_PARENT")}
			flags.BoolVarP(&options.DryRun, "dry-run", "n", false, "only say what would be done")
			define(flags, &options.OlderThan, settings.ParseDuration, "older-than", "remove the records of workloads that ended over `DURATION` ago (default 1d)")
			define(flags, &options.CgroupParent, settings.ParsePath, "cgroup-parent", "end only workloads beneath the cgroup `DIR`")
			return func(args []string) (status, error) {
				if err := noArguments("gc", args); err != nil {
					return 0, err
				}
				return 0, gc(options)
			}
		},
	}
}

func gc(options named.CollectOptions) error {
	ended, removed := "ended", "removed"
	if options.DryRun {
		ended, removed = "would end", "would remove"
	}
	garbage, err := named.Collect(context.Background(), options)
	var out strings.Builder
	for _, g := range garbage {
		switch remains := outcome.Processes(g.Processes, "") + " in " + printable.Escape(g.Cgroup); {
		case g.Stranded:
			fmt.Fprintf(&out, "%s %s, whose state directory was deleted\n", ended, printable.Escape(g.Name))
		case g.Cgroup == "":
			fmt.Fprintf(&out, "%s the record of %s\n", removed, g.Name)
		case g.Name == "":
			fmt.Fprintf(&out, "%s %s\n", ended, remains)
		default:
			fmt.Fprintf(&out, "%s %s: %s\n", ended, g.Name, remains)
		}
	}
	return errors.Join(err, show(out.String()))
}
