package main

import "strings"

// nearestCommand returns the one that name is likely to be a slip for, or "".
func nearestCommand(name string) (nearest string) {
	least := min(len(name)/3, 2) + 1
	for _, c := range commands() {
		if d := slips(strings.ToLower(name), c.name); d < least && !c.hidden {
			nearest, least = c.name, d
		}
	}
	return nearest
}

// slips counts the letters that must be added, dropped, changed or swapped with a neighbour to turn a into b.
func slips(a, b string) int {
	var before, last []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = last[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = 1 + min(before[j-2], last[j], row[j-1])
			default:
				row[j] = 1 + min(last[j-1], last[j], row[j-1])
			}
		}
		before, last = last, row
	}
	return last[len(b)]
}

// fitHelp fills the paragraphs of a help text to helpWidth. An indented line stays
// as it is, unless it is too long: then an example goes on after a backslash.
func fitHelp(text string) string {
	var lines []string
	joins := false
	for line := range strings.SplitSeq(text, "\n") {
		prose := line != "" && line[0] != ' '
		if prose && joins {
			lines[len(lines)-1] += " " + line
		} else {
			lines = append(lines, line)
		}
		joins = prose
	}
	var out strings.Builder
	for _, line := range lines {
		indent, end := "", "\n"
		if strings.HasPrefix(line, "  contain ") {
			indent, end = "    ", " \\\n"
		} else if strings.HasPrefix(line, " ") {
			indent = "       "
		}
		for len(line) > helpWidth {
			at := strings.LastIndexByte(line[:helpWidth+2-len(end)], ' ')
			if at <= len(indent) {
				break
			}
			out.WriteString(line[:at] + end)
			line = indent + line[at+1:]
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}
