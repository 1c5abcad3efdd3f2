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
