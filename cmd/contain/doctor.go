package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain/cmd/contain/internal/doctor"
	"github.com/contain/contain/cmd/contain/internal/screen"
	"github.com/contain/contain/internal/settings"
)

const doctorHelp = `
Each back end and limit is tried by running a workload with it, as this user and
from this cgroup. The exit status is 0 unless no back end works at all.
`

func doctorCommand() command {
	return command{
		name:    "doctor",
		summary: "Show what works on this machine, and how to get the rest",
		help:    doctorHelp,
		define: func(flags *pflag.FlagSet) action {
			parent := os.Getenv("CONTAIN_CGROUP_PARENT")
			asJSON := flags.Bool("json", false, "print JSON")
			define(flags, &parent, settings.ParsePath, "cgroup-parent", "make the trial cgroups beneath `DIR`")
			return func(args []string) (status, error) {
				if err := noArguments("doctor", args); err != nil {
					return 0, err
				}
				return 0, diagnose(parent, *asJSON)
			}
		},
	}
}

func diagnose(cgroupParent string, asJSON bool) error {
	diagnosis, err := doctor.Diagnose(context.Background(), cgroupParent)
	if err != nil {
		return err
	}
	if asJSON {
		err = printJSON(struct {
			Version int `json:"version"`
			doctor.Diagnosis
		}{jsonVersion, diagnosis})
	} else {
		err = show(formatFindings(screen.Of(os.Stdout), diagnosis.Findings))
	}
	if err == nil && diagnosis.Backend == "" {
		err = errors.New("no back end works with these settings")
	}
	return err
}

func formatFindings(s screen.Screen, findings []doctor.Finding) string {
	headings := map[doctor.FindingKind]string{
		doctor.BackendFinding:   "Back ends",
		doctor.LimitFinding:     "Limits",
		doctor.IsolationFinding: "Isolation",
		doctor.SandboxFinding:   "Sandbox protections",
		doctor.NamedFinding:     "Named workloads",
	}
	indent := strings.Repeat(" ", len("  pid-namespace  yes  "))
	var out strings.Builder
	for i, finding := range findings {
		if i == 0 || finding.Kind != findings[i-1].Kind {
			fmt.Fprintln(&out, s.Paint(screen.Bold, headings[finding.Kind]))
		}
		verdict := s.Paint(screen.Red, "no") + " "
		if finding.Available {
			verdict = s.Paint(screen.Green, "yes")
		}
		line := fmt.Sprintf("  %-13s  %s  %s", finding.Name, verdict, strings.TrimSpace(s.Wrap(indent, finding.Detail)))
		fmt.Fprintln(&out, strings.TrimRight(line, " "))
		if finding.Remedy != "" {
			out.WriteString(s.Wrap(indent, "Remedy: "+finding.Remedy))
		}
	}
	return out.String()
}
