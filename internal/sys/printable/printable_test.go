package printable

import (
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEscape(t *testing.T) {
	if got, want := Escape("é\x1b[2J\n\xff\u202e"), `é\x1b[2J\n\xff\u202e`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTail(t *testing.T) {
	for _, c := range []struct {
		output string
		limit  int
		want   string
	}{
		{"\x1b[31mred\x1b[0m\r\n\x1b]0;title\aplain\n", 99, "red\nplain"},
		{"a\x1b[38;5;196mbc", 3, "abc"},
		{"日本語", 7, "本語"},
		{"10%\r20%\x00\u009b", 99, "10%\n20%"},
	} {
		if got := Tail([]byte(c.output), c.limit); got != c.want {
			t.Errorf("Tail(%q, %d) = %q, want %q", c.output, c.limit, got, c.want)
		}
	}
}

func FuzzPrintable(f *testing.F) {
	f.Add("\x1b[1mé\x1b]x\xff\r\n", uint8(5))
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		unsafe := func(r rune) bool { return !strconv.IsGraphic(r) }
		tail := Tail([]byte(text), int(limit))
		if len(tail) > int(limit) || !utf8.ValidString(tail) || strings.ContainsFunc(strings.ReplaceAll(tail, "\n", ""), unsafe) {
			t.Errorf("Tail = %q", tail)
		}
		if escaped := Escape(text); !utf8.ValidString(escaped) || strings.ContainsFunc(escaped, unsafe) {
			t.Errorf("Escape = %q", escaped)
		}
	})
}

func TestSize(t *testing.T) {
	for bytes, want := range map[uint64]string{0: "0 B", 1023: "1023 B", 64 << 20: "64 MiB", 3 << 29: "1.5 GiB"} {
		if got := Size(bytes); got != want {
			t.Errorf("Size(%d) = %q, want %q", bytes, got, want)
		}
	}
}
