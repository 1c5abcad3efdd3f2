package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/policy"
	"github.com/contain/contain/report"
)

// mentionLapses names the paths that went unprotected. That is a failure of
// containment, which --quiet does not silence.
func mentionLapses(result *contain.Result) {
	if result == nil || result.Sandbox == nil {
		return
	}
	for _, u := range result.Sandbox.Unprotected {
		complain(u.String())
	}
}

// mentionSandbox says what a sandbox refused, and where it did less than was asked.
func (w workload) mentionSandbox(result *contain.Result) {
	box := result.Sandbox
	mentionLapses(result)
	if box == nil || w.Quiet {
		return
	}
	for _, warning := range box.Warnings {
		complain(warning)
	}
	explains := w.Sandbox != nil && w.Sandbox.Explain
	if explains {
		if len(box.Withheld) > 0 {
			complain("withheld the variables " + printable.Escape(strings.Join(box.Withheld, ", ")) + "; pass one with --env NAME")
		}
		explainDenials(box)
	}
	if line := explainNetwork(result, explains); line != "" {
		complain(line)
	}
	const badSystemCall = 31 // SIGSYS, wherever the sandbox has a filter
	if result.Signal != nil && *result.Signal == "SIGSYS" || result.ExitCode != nil && *result.ExitCode == 128+badSystemCall {
		complain("a process died of SIGSYS, as a 32-bit program does: the sandbox runs only those of the machine's own architecture")
	}
}

// explainDenials prints the last few refusals, which are the likeliest to have ended the command.
func explainDenials(box *report.Sandbox) {
	const shown, room = 8, 160
	if box.Denied != nil && len(box.Denied) == 0 {
		complain("the sandbox was not seen to refuse anything")
	}
	if more := max(len(box.Denied)-shown, 0) + box.DeniedUnlisted; more > 0 {
		complain(fmt.Sprintf("%d more refusals are not shown; --report lists the first %d", more, len(box.Denied)))
	}
	for _, d := range box.Denied[max(len(box.Denied)-shown, 0):] {
		verb := string(d.Kind)
		if d.Kind == report.AccessConnect {
			verb += " to"
		}
		line := "refused to " + verb + " " + printable.Shorten(printable.Escape(d.Target), room)
		if d.Count > 1 {
			line += fmt.Sprintf(" (%d times)", d.Count)
		}
		if d.Remedy != nil && len(*d.Remedy) <= room {
			line += "; allow it with " + *d.Remedy
		}
		complain(line)
	}
}

// explainNetwork returns the line about connections that a failed command could not make, if any.
// listed says that the refusals have been printed already.
func explainNetwork(result *contain.Result, listed bool) string {
	const most = 3
	if result.Sandbox == nil || result.Reason == "" || result.Reason == report.Exit && result.ExitCode != nil && *result.ExitCode == 0 {
		return ""
	}
	var refused, remedies, parts []string
	for _, denial := range result.Sandbox.Denied {
		if listed || denial.Kind != report.AccessConnect {
			continue
		}
		refused = append(refused, printable.Escape(denial.Target))
		if denial.Remedy != nil && len(refused) <= most && !slices.Contains(remedies, *denial.Remedy) {
			remedies = append(remedies, *denial.Remedy)
		}
	}
	if len(refused) > most {
		refused = append(refused[:most], fmt.Sprintf("and %d more", len(refused)-most+result.Sandbox.DeniedUnlisted))
	}
	if len(refused) > 0 {
		parts = append(parts, "the sandbox refused to connect to "+strings.Join(refused, ", "))
	}
	if i := slices.IndexFunc(result.Sandbox.Denied, func(d report.Denial) bool { return d.Kind == report.AccessRequest }); i >= 0 && !listed {
		request := result.Sandbox.Denied[i]
		if parts = append(parts, "the sandbox refused to request "+printable.Escape(request.Target)); request.Remedy != nil {
			remedies = append(remedies, *request.Remedy)
		}
	}
	if i := slices.IndexFunc(result.Sandbox.Hosts, func(h report.Traffic) bool { return h.Error != nil }); i >= 0 {
		host := result.Sandbox.Hosts[i]
		parts = append(parts, printable.Escape("a connection to "+rule.Join(host.Host, host.Port)+" failed: "+*host.Error))
	}
	if len(remedies) > 0 {
		parts = append(parts, "to allow: "+printable.Escape(strings.Join(remedies, " ")))
	}
	return strings.Join(parts, "; ")
}

func profileCommand() command {
	return command{
		name:    "profile",
		args:    "NAME",
		summary: "Print a sandbox profile as a policy, as it applies here",
		help: `
The only profile is dev. What is printed depends on the current directory.

Example:
  contain profile dev
`,
		define: func(*pflag.FlagSet) action {
			return func(args []string) (status, error) {
				if len(args) != 1 {
					return 0, errors.New("want the name of one profile, as in: contain profile dev")
				}
				text, err := policy.Profile(args[0], ".")
				if err == nil {
					_, err = os.Stdout.WriteString(text)
				}
				return 0, err
			}
		},
	}
}
