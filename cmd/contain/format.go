package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/contain/contain/report"
)

// unknown stands in a table for a value that is missing.
const unknown = "-"

// formatAge gives the two largest units.
func formatAge(d time.Duration) string {
	s := max(0, int64(d.Seconds()))
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", s)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case d < 24*time.Hour:
		return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s/3600%24)
	}
}

func formatCPU(d *report.Duration) string {
	switch {
	case d == nil:
		return unknown
	case d.Duration < time.Minute:
		return fmt.Sprintf("%.2fs", d.Seconds())
	default:
		return formatAge(d.Duration)
	}
}

func formatMemory(bytes *uint64) string {
	if bytes == nil {
		return unknown
	}
	size, units := float64(*bytes), "BKMGTPE"
	for ; size >= 1000; units = units[1:] {
		size /= 1024
	}
	if size < 10 && units[0] != 'B' {
		return fmt.Sprintf("%.1f%c", size, units[0])
	}
	return fmt.Sprintf("%.0f%c", size, units[0])
}

func formatPorts(ports []int) string {
	var texts []string
	for _, port := range ports {
		texts = append(texts, strconv.Itoa(port))
	}
	return cmp.Or(strings.Join(texts, ","), unknown)
}

// formatCommand quotes the arguments whose bounds would not show.
func formatCommand(args []string) string {
	var words []string
	for _, arg := range args {
		if arg == "" || strings.ContainsAny(arg, " '") {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words = append(words, arg)
	}
	return cmp.Or(strings.Join(words, " "), unknown)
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
