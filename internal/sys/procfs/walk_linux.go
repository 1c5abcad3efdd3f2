package procfs

import (
	"iter"
	"os"
	"strconv"
	"sync"
)

// rescans bounds how often a walk goes back for orphans adopted meanwhile.
const rescans = 8

// hasChildrenFiles reports whether the kernel has CONFIG_PROC_CHILDREN.
var hasChildrenFiles = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

// All yields every process that /proc shows.
func All() iter.Seq[Stat] {
	return func(yield func(Stat) bool) {
		for _, name := range Names("/proc") {
			pid, err := strconv.Atoi(name)
			if err != nil {
				continue
			}
			if s, err := ReadStat(pid); err == nil && !yield(s) {
				return
			}
		}
	}
}

// Descendants yields the descendants of root, zombies included, parents first.
// The children of a Hidden one cannot be found.
// It lists a process's children only after yielding it, so a caller that kills
// as it goes cannot be outrun by forks.
func Descendants(root int) iter.Seq[Stat] {
	return func(yield func(Stat) bool) {
		seen := map[int]bool{root: true}
		for range rescans {
			before := len(seen)
			if !walk(root, seen, yield) || len(seen) == before {
				return
			}
		}
	}
}

func walk(root int, seen map[int]bool, yield func(Stat) bool) bool {
	children := childrenByFile
	if !hasChildrenFiles() {
		children = childrenByScan()
	}
	type brood struct {
		parent int
		pids   []int
	}
	for queue := []brood{{root, children(Stat{PID: root})}}; len(queue) > 0; queue = queue[1:] {
		for _, pid := range queue[0].pids {
			if seen[pid] {
				continue
			}
			s := Look(pid, queue[0].parent)
			if s.PID == 0 || !seen[s.Parent] { // gone, or gone and succeeded by a stranger
				continue
			}
			if seen[pid] = true; !yield(s) {
				return false
			}
			if found := children(s); len(found) > 0 && s.Current() {
				queue = append(queue, brood{pid, found})
			}
		}
	}
	return true
}

// Children lists the children of pid, zombies included.
func Children(pid int) []int {
	if !hasChildrenFiles() {
		return childrenByScan()(Stat{PID: pid})
	}
	return childrenByFile(Stat{PID: pid})
}

func childrenByFile(parent Stat) []int {
	threads := []string{strconv.Itoa(parent.PID)}
	if parent.Threads != 1 {
		threads = Names(path(parent.PID, "task"))
	}
	var children []int
	for _, thread := range threads {
		if list, err := ReadFile(path(parent.PID, "task/"+thread+"/children")); err == nil {
			children = append(children, Numbers(list)...)
		}
	}
	return children
}

func childrenByScan() func(Stat) []int {
	children := map[int][]int{}
	for s := range All() {
		children[s.Parent] = append(children[s.Parent], s.PID)
	}
	return func(parent Stat) []int { return children[parent.PID] }
}
