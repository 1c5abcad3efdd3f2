package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/helper/gateway/rule"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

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
		refused = append(refused[:most], fmt.Sprintf("and %d more", len(refused)-most))
	}
	if len(refused) > 0 {
		parts = append(parts, "the sandbox refused to connect to "+strings.Join(refused, ", "))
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

// formatReachable lists a workload's ports. A published one is shown as OUTSIDE->INSIDE.
func formatReachable(w named.Workload) string {
	var texts []string
	rest := slices.Clone(w.Ports)
	for _, p := range w.Published {
		texts = append(texts, strconv.Itoa(p.Outside)+"->"+strconv.Itoa(p.Inside))
		rest = slices.DeleteFunc(rest, func(port int) bool { return port == p.Inside })
	}
	if len(rest) > 0 || len(texts) == 0 {
		texts = append(texts, formatPorts(rest))
	}
	return strings.Join(texts, ",")
}
