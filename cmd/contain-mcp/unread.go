package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/printable"
)

// unread is the output of a command that no call has returned yet. It keeps the
// beginning and the end, and so never holds the command up.
type unread struct {
	mu      sync.Mutex
	capture *contain.Capture // nil while there is none
}

func (u *unread) Write(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.capture == nil {
		u.capture = contain.NewCapture(maxUnread)
	}
	return u.capture.Write(p)
}

// take returns about limit bytes of it as plain text, and how many were left out.
// Unless it is the last, a character or control sequence that is not whole stays for the next call.
func (u *unread) take(limit int, last bool) (text string, dropped int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.capture == nil {
		return "", 0
	}
	head, tail, dropped := u.capture.Parts()
	all := slices.Concat(head, tail)
	u.capture = nil
	if whole := printable.Whole(all); !last && whole < len(all) {
		u.capture = contain.NewCapture(maxUnread)
		_, _ = u.capture.Write(all[whole:]) // it never fails
		all = all[:whole]
	}
	// Stripping comes first, or the cut could turn half a sequence into text.
	split := min(len(head), len(all))
	first, second := readable(all[:split]), readable(all[split:])
	if dropped == 0 {
		kept := contain.NewCapture(limit)
		_, _ = io.WriteString(kept, first)
		_, _, dropped = kept.Parts()
		return kept.String(), dropped
	}
	start, end := cut(first, limit/2, 0), cut(second, 0, limit-limit/2)
	dropped += int64(len(first) + len(second) - len(start) - len(end))
	return fmt.Sprintf("%s\n... omitting %d bytes ...\n%s", start, dropped, end), dropped
}

// readable marks bytes that are not UTF-8, or a file in Latin-1 would seem to lack its accents.
func readable(output []byte) string {
	return printable.Strip(strings.ToValidUTF8(string(output), "\ufffd"))
}

// cut returns at most the first head or the last tail bytes of text, in whole characters.
func cut(text string, head, tail int) string {
	return strings.ToValidUTF8(text[:min(len(text), head)]+text[len(text)-min(len(text), tail):], "")
}
