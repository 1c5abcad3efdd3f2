package printable

import (
	"fmt"
	"strings"
)

// maxListed is how many processes, or ports of one, fit a line.
const maxListed = 4

// List names the first few of count items, each of which must print safely, in one line.
func List[T any](items []T, count int) string {
	var names []string
	for _, item := range items[:min(len(items), maxListed)] {
		names = append(names, fmt.Sprint(item))
	}
	text := strings.Join(names, ", ")
	if len(names) == 0 && count > 0 {
		return fmt.Sprintf("at least %d that could not be seen", count)
	} else if count > len(names) {
		text += fmt.Sprintf(" and %d more", count-len(names))
	}
	return text
}
