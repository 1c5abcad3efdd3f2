// Package printable makes untrusted text safe to show on a terminal or in a log.
package printable

import (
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
	text := strings.TrimSpace(strip(string(output[max(0, len(output)-limit-slack):])))
	start := max(0, len(text)-limit)
	for start < len(text) && !utf8.RuneStart(text[start]) {
		start++
	}
	return text[start:]
}

func strip(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\x1b':
			size = sequenceLength(text)
		case r == '\n' || (r == '\r' && !strings.HasPrefix(text, "\r\n")):
			out.WriteByte('\n')
		case r == '\t':
			out.WriteByte(' ')
		case strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1):
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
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
