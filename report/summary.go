package report

import (
	"strconv"
	"strings"

	"github.com/contain/contain/internal/printable"
)

// maxNamed is how many processes, or ports of one, fit a line.
const maxNamed = 4

// String describes the process in a form that is safe to print, such as
// "node (pid 4242, port 3000)".
func (p Process) String() string {
	text := printable.Escape(p.Name) + " (pid " + strconv.Itoa(p.PID)
	var ports []string
	for _, port := range p.Ports {
		ports = append(ports, strconv.Itoa(port))
	}
	switch {
	case len(ports) == 1:
		text += ", port " + ports[0]
	case len(ports) > 1:
		text += ", ports " + list(ports, len(ports))
	}
	return text + ")"
}

// Summary names the first few of count processes, in one line that is safe to print.
func Summary(listed []Process, count int) string {
	var names []string
	for _, p := range listed {
		names = append(names, p.String())
	}
	return list(names, count)
}

func list(items []string, count int) string {
	items = items[:min(len(items), maxNamed)]
	text := strings.Join(items, ", ")
	if count > len(items) {
		text += " and " + strconv.Itoa(count-len(items)) + " more"
	}
	return text
}
