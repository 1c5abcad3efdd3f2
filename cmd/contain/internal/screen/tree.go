package screen

import "github.com/contain/contain/report"

// A Branch is a process with the lines that join it to its ancestors.
type Branch struct {
	Lines string
	report.Process
}

// Tree orders processes depth first. One whose parent is not among those before
// it is a root.
func Tree(processes []report.Process) []Branch {
	var roots []report.Process
	children := map[int][]report.Process{}
	seen := map[int]bool{}
	for _, process := range processes {
		switch {
		case seen[process.PID]: // adopted while the list was being made
		case seen[process.Parent]:
			children[process.Parent] = append(children[process.Parent], process)
		default:
			roots = append(roots, process)
		}
		seen[process.PID] = true
	}
	var branches []Branch
	var add func(process report.Process, lines, beneath string)
	add = func(process report.Process, lines, beneath string) {
		branches = append(branches, Branch{lines, process})
		for i, child := range children[process.PID] {
			if i == len(children[process.PID])-1 {
				add(child, beneath+"└─ ", beneath+"   ")
			} else {
				add(child, beneath+"├─ ", beneath+"│  ")
			}
		}
	}
	for _, root := range roots {
		add(root, "", "")
	}
	return branches
}
