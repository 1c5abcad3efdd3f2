// Package screen lays out tables and trees for a terminal. Every cell is taken
// to be untrusted text, and is escaped.
package screen

import (
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/width"

	"github.com/contain/contain/internal/sys/printable"
)

// A Screen is where output goes. The zero value is a file or a pipe.
type Screen struct {
	Width  int // in columns; 0 is unlimited
	Colour bool
}

// Of describes the terminal behind file, if there is one.
func Of(file *os.File) Screen {
	columns, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return Screen{}
	}
	if columns == 0 {
		columns, _ = strconv.Atoi(os.Getenv("COLUMNS"))
	}
	return Screen{
		Width:  max(columns, 0),
		Colour: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && interpretsColour(file),
	}
}

// A Style is a terminal's code for a way to show text.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Paint returns text in style, if the screen has colour.
func (s Screen) Paint(style Style, text string) string {
	if !s.Colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Wrap escapes text, and breaks it at spaces into lines that fit after indent.
func (s Screen) Wrap(indent, text string) string {
	var out strings.Builder
	line := indent
	for word := range strings.FieldsSeq(text) {
		word = printable.Escape(word)
		if line != indent && s.Width > 0 && columns(line+word) > s.Width {
			out.WriteString(strings.TrimRight(line, " ") + "\n")
			line = indent
		}
		line += word + " "
	}
	return out.String() + strings.TrimRight(line, " ") + "\n"
}

func runeColumns(r rune) int {
	if unicode.In(r, unicode.Mn, unicode.Me) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

func columns(text string) (n int) {
	for _, r := range text {
		n += runeColumns(r)
	}
	return n
}

// cut shortens text to limit columns, the last of which then shows that it did.
func cut(text string, limit int) string {
	if columns(text) <= limit {
		return text
	}
	for i, r := range text {
		if limit -= runeColumns(r); limit < 1 {
			return text[:i] + "…"
		}
	}
	return text
}
