package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
)

// flagGroups puts the flags that several commands share under headings, in the order of the help.
var flagGroups = [...]struct{ heading, names string }{
	{"Readiness flags", "ready-port ready-http ready-log ready-notify ready-cmd ready-timeout"},
	{"Timeout flags", "timeout idle-timeout idle-on cpu-time lease-pid lease-fd"},
	{"Ending flags", "grace linger stop-signal stop-target leftovers"},
	{"Limit flags", "memory cpus pids resources sampled-limits"},
	{"Environment flags", "user chdir env unset-env clear-env pty keep-input-open"},
	{"Sandbox flags", "sandbox profile policy read write deny-write hide tmp-size overlay explain keep-fd waive"},
	{"Sandbox network flags", "allow-host publish network"},
	{"Result flags", "report events json max-output stats quiet"},
	{"Diagnosis flags", "show-args timeline summary before-stop before-stop-timeout"},
	{"Back end flags", "backend cgroup-parent pid-namespace"},
}

// shortList is how many flags need no headings.
const shortList = 12

// printFlags prints a command's own flags, and then the groups.
func printFlags(w io.Writer, flags *pflag.FlagSet) {
	var all []*pflag.Flag
	flags.VisitAll(func(f *pflag.Flag) { all = append(all, f) })
	headings, sets := []string{"Flags"}, []*pflag.FlagSet{{}}
	grouped := map[*pflag.Flag]bool{}
	for _, group := range flagGroups {
		set := &pflag.FlagSet{}
		for name := range strings.FieldsSeq(group.names) {
			if f := flags.Lookup(name); f != nil && len(all) > shortList {
				set.AddFlag(f)
				grouped[f] = true
			}
		}
		headings, sets = append(headings, group.heading), append(sets, set)
	}
	for _, f := range all {
		if !grouped[f] {
			sets[0].AddFlag(f)
		}
	}
	for i, set := range sets {
		if set.HasAvailableFlags() {
			fmt.Fprintf(w, "\n%s:\n%s", headings[i], set.FlagUsagesWrapped(helpWidth))
		}
	}
}
