package report

import (
	"cmp"
	"strconv"

	"github.com/contain/contain/internal/sys/printable"
)

// String describes the process in a form that is safe to print, such as
// "node (pid 4242, port 3000)", or with its Args "node (pid 4242: node app.js)".
func (p Process) String() string {
	text := cmp.Or(printable.Escape(p.Name), "a process with no visible name") + " (pid " + strconv.Itoa(p.PID)
	switch {
	case len(p.Ports) == 1:
		text += ", port " + strconv.Itoa(p.Ports[0])
	case len(p.Ports) > 1:
		text += ", ports " + printable.List(p.Ports, len(p.Ports))
	}
	if len(p.Args) > 0 {
		const room = 120 // characters
		text += ": " + printable.Shorten(printable.Command(p.Args), room)
	}
	return text + ")"
}
