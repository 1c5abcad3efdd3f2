package pgroup

import (
	"slices"
	"strings"
)

// markPrefix begins the variable that lists the marks of the workloads that a
// process is in, outermost first, with colons between them.
const markPrefix = "CONTAIN_MARK="

// marked returns env with mark added.
func marked(env []string, mark string) []string {
	kept := make([]string, 0, len(env)+1)
	marks := mark
	for _, entry := range env {
		if outer, ok := strings.CutPrefix(entry, markPrefix); !ok {
			kept = append(kept, entry)
		} else if outer != "" {
			marks = outer + ":" + mark
		}
	}
	return append(kept, markPrefix+marks)
}

func hasMark(env []string, mark string) bool {
	return mark != "" && slices.ContainsFunc(env, func(entry string) bool {
		marks, ok := strings.CutPrefix(entry, markPrefix)
		return ok && slices.Contains(strings.Split(marks, ":"), mark)
	})
}
