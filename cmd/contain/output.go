package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/relay"
)

// defaultMaxOutput is how much of each stream --json keeps.
const defaultMaxOutput = 1 << 20

// An output is what becomes of a command's streams under --json and --max-output.
type output struct {
	asJSON         bool
	stdout, stderr *capped // nil unless they are collected
}

// collect redirects the command's streams, if that was asked for.
func collect(w workload) *output {
	o := &output{asJSON: w.JSON}
	switch limit := int(cmp.Or(w.MaxOutput, defaultMaxOutput)); {
	case w.JSON:
		o.stdout, o.stderr = &capped{Capture: contain.NewCapture(limit)}, &capped{Capture: contain.NewCapture(limit)}
		w.Stdout, w.Stderr = o.stdout.Capture, o.stderr.Capture
	case w.MaxOutput > 0:
		// A reader that leaves must end the command, as it would with no limit, and not contain.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		o.stdout = &capped{Capture: contain.NewCapture(limit), to: os.Stdout, room: limit / 2}
		o.stderr = &capped{Capture: contain.NewCapture(limit), to: os.Stderr, room: limit / 2}
		w.Stdout, w.Stderr = o.stdout, o.stderr
	}
	return o
}

// print writes what has not been printed, once the command has that result.
func (o *output) print(result *contain.Result) error {
	if o.asJSON {
		return printRun(result, o.stdout.Capture, o.stderr.Capture)
	}
	if o.stdout == nil || result.OutputTruncated { // a reader has stalled, and would hold contain up again
		return nil
	}
	return cmp.Or(o.stdout.finish(), o.stderr.finish())
}

// A capped stream passes its beginning on at once, if it has somewhere to, and its end afterwards.
type capped struct {
	*contain.Capture
	to           *os.File
	room, passed int
}

func (c *capped) Write(p []byte) (int, error) {
	if head := p[:min(len(p), c.room-c.passed)]; len(head) > 0 {
		n, err := c.to.Write(head)
		if c.passed += n; err != nil {
			return n, err
		}
	}
	return c.Capture.Write(p)
}

func (c *capped) finish() error {
	head, _, _ := c.Sizes()
	if _, err := c.WriteTo(&skipping{c.to, min(c.passed, head)}); !relay.BrokenPipe(err) {
		return err
	}
	return nil
}

// A skipping writer leaves out its first bytes.
type skipping struct {
	to   io.Writer
	skip int
}

func (s *skipping) Write(p []byte) (n int, err error) {
	skipped := min(s.skip, len(p))
	if s.skip -= skipped; skipped < len(p) {
		n, err = s.to.Write(p[skipped:])
	}
	return skipped + n, err
}

// printRun prints the object of --json, to which fields are only ever added. The streams are
// escaped on their way out, since encoding/json would hold several copies of up to six times their size.
func printRun(result *contain.Result, stdout, stderr *contain.Capture) error {
	start, err := formatJSON(struct {
		Version int             `json:"version"`
		Report  *contain.Result `json:"report"`
	}{jsonVersion, result})
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10) // which keeps its first error for Flush
	fmt.Fprint(out, strings.TrimSuffix(start, "\n}\n"))
	field := func(name, value string) { fmt.Fprintf(out, ",\n  %q: %s", name, value) }
	stream := func(name string, kept *contain.Capture) (dropped, replaced string) {
		field(name, `"`)
		text := &jsonText{out: out}
		_, _ = kept.WriteTo(text)
		text.end()
		fmt.Fprint(out, `"`)
		_, _, n := kept.Sizes()
		return strconv.FormatInt(n, 10), strconv.FormatBool(text.replaced)
	}
	stdoutDropped, stdoutReplaced := stream("stdout", stdout)
	stderrDropped, stderrReplaced := stream("stderr", stderr)
	field("stdout_dropped_bytes", stdoutDropped)
	field("stderr_dropped_bytes", stderrDropped)
	field("stdout_replaced", stdoutReplaced)
	field("stderr_replaced", stderrReplaced)
	fmt.Fprint(out, "\n}\n")
	return out.Flush()
}

// A jsonText writes the inside of a JSON string, and escapes what [formatJSON] does.
// Each run of bytes that are not UTF-8 becomes U+FFFD.
type jsonText struct {
	out             io.Writer
	unread, escaped []byte // unread keeps a character that is split between two writes
	invalid         bool   // the last byte was
	replaced        bool   // any was
}

func (t *jsonText) Write(p []byte) (int, error) {
	t.unread = append(t.unread, p...)
	rest := t.unread
	for t.escaped = t.escaped[:0]; utf8.FullRune(rest); {
		r, size := utf8.DecodeRune(rest)
		invalid := r == utf8.RuneError && size == 1
		if !invalid || !t.invalid {
			t.escaped = appendJSONRune(t.escaped, r)
		}
		rest, t.invalid, t.replaced = rest[size:], invalid, t.replaced || invalid
	}
	t.unread = append(t.unread[:0], rest...)
	_, err := t.out.Write(t.escaped)
	return len(p), err
}

// end writes a last character that was never completed.
func (t *jsonText) end() {
	if len(t.unread) > 0 {
		t.unread = nil
		_, _ = t.Write([]byte{0xff}) // as invalid as that
	}
}

func appendJSONRune(text []byte, r rune) []byte {
	const hex, special, letters = "0123456789abcdef", "\"\\\b\f\n\r\t", `"\bfnrt`
	if r != '"' && r != '\\' && strconv.IsPrint(r) {
		return utf8.AppendRune(text, r)
	}
	if i := strings.IndexRune(special, r); i >= 0 {
		return append(text, '\\', letters[i])
	}
	for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), r) {
		text = append(text, '\\', 'u', hex[unit>>12], hex[unit>>8&15], hex[unit>>4&15], hex[unit&15])
	}
	return text
}
