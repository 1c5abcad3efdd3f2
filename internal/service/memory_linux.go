package service

import (
	"os"
	"strconv"
	"strings"

	"github.com/contain/contain/internal/sys/procfs"
)

// exposeToKills has the kernel, at a limit on memory, choose any process of the next run before this one
// or the run's supervisor. All inherit a higher score, which restore takes back from those two.
func exposeToKills(limit uint64) (restore func()) {
	const helperSize = 24 << 20
	file := func(pid int) string { return "/proc/" + strconv.Itoa(pid) + "/oom_score_adj" }
	own, _ := procfs.ReadFile(file(os.Getpid()))
	score, err := strconv.Atoi(strings.TrimSpace(string(own)))
	if limit == 0 || err != nil {
		return func() {}
	}
	// The score is in thousandths of the limit. If it cannot be changed, the kernel takes the largest process.
	_ = procfs.WriteFile(file(os.Getpid()), strconv.Itoa(min(1000, score+1+int(1000*helperSize/limit))))
	return func() {
		for _, pid := range append(procfs.Children(os.Getpid()), os.Getpid()) {
			_ = procfs.WriteFile(file(pid), strconv.Itoa(score))
		}
	}
}
