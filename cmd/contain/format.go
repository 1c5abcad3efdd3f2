package main

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// unknown stands in a table for a value that is missing.
const unknown = "-"

func formatCPU(d *report.Duration) string {
	if d == nil {
		return unknown
	}
	return printable.Duration(d.Duration)
}

func formatCommand(args []string) string { return cmp.Or(printable.Command(args), unknown) }

func formatMemory(bytes *uint64) string {
	if bytes == nil {
		return unknown
	}
	return printable.ShortSize(*bytes)
}

func formatPorts(ports []int) string {
	var texts []string
	for _, port := range ports {
		texts = append(texts, strconv.Itoa(port))
	}
	return cmp.Or(strings.Join(texts, ","), unknown)
}

func formatEnding(result *report.Report) string {
	switch {
	case result.Reason == report.Exit && result.ExitCode != nil:
		return strconv.Itoa(*result.ExitCode)
	case result.Reason == report.Signal && result.Signal != nil:
		return *result.Signal
	default:
		return string(result.Reason)
	}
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
