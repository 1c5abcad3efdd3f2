package goplugin

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/contain/contain/report"
)

// lastWordsPatience is how long a plugin that has printed something other than a
// handshake gets to finish its complaint and exit.
const lastWordsPatience = 500 * time.Millisecond

// Diagnose says why there was no handshake. go-plugin appends it to its error.
func (r *pluginRunner) Diagnose(ctx context.Context) string {
	select {
	case <-r.done:
	case <-ctx.Done():
	case <-time.After(lastWordsPatience):
	}
	text := fmt.Sprintf("The plugin %s %s.", r.Name(), r.failure())
	if log := strings.TrimSpace(r.stderr.excerpt.String()); log != "" {
		return text + " Its standard error was:\n" + indent(log)
	}
	return text + " It wrote nothing to its standard error."
}

// failure is worded to follow the plugin's name.
func (r *pluginRunner) failure() string {
	printed, cause := r.stdout.state()
	unfinished := ""
	if printed != "" {
		unfinished = fmt.Sprintf(", after printing %.80q", printed)
	}
	switch {
	case errors.Is(cause, context.DeadlineExceeded):
		return "sent no handshake within the start timeout" + unfinished
	case errors.Is(cause, context.Canceled):
		return "had sent no handshake when its start was cancelled" + unfinished
	case errors.Is(cause, errLongLine):
		return fmt.Sprintf("printed a line of over %d bytes in place of its handshake, beginning %.80q", longestHandshake, printed)
	case printed == "":
		return "ended before its handshake" + r.outcome()
	}
	return "printed something else before its handshake, or is no plugin" + r.outcome()
}

func (r *pluginRunner) outcome() string {
	select {
	case <-r.done:
	default:
		return ""
	}
	switch {
	case r.cmd.Result.Reason == report.Canceled:
		return " (it was cancelled)"
	case r.err != nil:
		return " (" + r.err.Error() + ")"
	}
	return " (" + r.cmd.ProcessState.String() + ")"
}

// indent sets a plugin's words off from ours, and makes them safe for a terminal.
func indent(log string) string {
	var out strings.Builder
	out.WriteByte('\t')
	for _, c := range strings.ReplaceAll(log, "\r\n", "\n") {
		switch {
		case c == '\n':
			out.WriteString("\n\t")
		case c == '\t' || unicode.IsGraphic(c):
			out.WriteRune(c)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		}
	}
	return out.String()
}
