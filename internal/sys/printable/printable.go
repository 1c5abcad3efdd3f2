// Package printable makes untrusted text safe to show on a terminal or in a log.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Escape returns text with each control character, format character and invalid
// byte spelt as in a Go string literal.
func Escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if invalid := r == utf8.RuneError && size == 1; strconv.IsPrint(r) && !invalid {
			out.WriteRune(r)
		} else {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// Tail returns at most the last limit bytes of what a program printed, cut
// between characters, and with no escape sequences and no control characters
// but newlines.
func Tail(output []byte, limit int) string {
	// Stripping comes first, or the cut could turn half a sequence into text.
	const slack = 16 << 10
	text := strings.TrimSpace(strings.ReplaceAll(Strip(string(output[max(0, len(output)-limit-slack):])), "\t", " "))
	start := max(0, len(text)-limit)
	for start < len(text) && !utf8.RuneStart(text[start]) {
		start++
	}
	return text[start:]
}

// Strip removes escape sequences from what a program printed, and every control
// character but tabs and newlines.
func Strip(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\x1b':
			size = sequenceLength(text)
		case r == '\n' || (r == '\r' && !strings.HasPrefix(text, "\r\n")):
			out.WriteByte('\n')
		case r == '\t':
			out.WriteByte('\t')
		case strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1):
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

// Plain removes escape sequences and bells from what a program printed, and keeps all else as it is.
func Plain(text string) string {
	var out strings.Builder
	for {
		at := strings.IndexAny(text, "\x1b\a")
		if at < 0 {
			return out.String() + text
		}
		out.WriteString(text[:at])
		if text[at] == '\a' {
			text = text[at+1:]
		} else {
			text = text[at+sequenceLength(text[at:]):]
		}
	}
}

// Whole returns the length of output less a character, line ending or escape sequence that more of it may complete.
func Whole(output []byte) int {
	const longest = 256 // of a sequence that is worth waiting for
	for at := max(0, len(output)-longest); at < len(output); at++ {
		rest := string(output[at:])
		// A sequence that is not whole takes in whatever follows.
		if !utf8.FullRuneInString(rest) || rest == "\r" || (rest[0] == '\x1b' && sequenceLength(rest+"m") > len(rest)) {
			return at
		}
	}
	return len(output)
}

// sequenceLength measures the ECMA-48 escape sequence with which text begins.
func sequenceLength(text string) int {
	if len(text) < 2 {
		return len(text)
	}
	end, lastInner := 1, byte('/') // ESC, intermediate bytes, a final byte
	switch text[1] {
	case '[': // parameters as well
		end, lastInner = 2, '?'
	case ']', 'P', 'X', '^', '_': // a string, up to BEL or the next sequence
		if n := strings.IndexAny(text[2:], "\a\x1b\n"); n >= 0 {
			return 2 + n
		}
		return len(text)
	}
	for end < len(text) && ' ' <= text[end] && text[end] <= lastInner {
		end++
	}
	if end < len(text) && '0' <= text[end] && text[end] <= '~' {
		end++
	}
	return end
}

// Command joins and escapes arguments, and quotes those whose bounds would not show.
func Command(args []string) string {
	var words []string
	for _, arg := range args {
		if arg == "" || strings.ContainsAny(arg, " '") {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		words = append(words, Escape(arg))
	}
	return strings.Join(words, " ")
}

// Shorten cuts the middle out of a text of more than limit characters.
func Shorten(text string, limit int) string {
	runes := []rune(text)
	if len(runes) <= limit {
		return text
	}
	return string(runes[:limit/2]) + "…" + string(runes[len(runes)-(limit-1)/2:])
}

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
