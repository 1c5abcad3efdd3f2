package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/report"
)

func (w *workload) defineStats() {
	wanted := w.flags.Bool("stats", false, "print what all its processes used, as time does")
	w.afterwards = append(w.afterwards, func(result *contain.Result) {
		if *wanted && result.Reason != report.StartFailed {
			say(formatStats(result))
		}
	})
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
