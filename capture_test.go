package contain_test

import (
	"bytes"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/contain/contain"
)

func TestCapture(t *testing.T) {
	for _, c := range []struct {
		limit       int
		input, want string
	}{
		{8, "12345678", "12345678"},
		{8, "123456789", "1234\n... omitting 1 bytes ...\n6789"},
		{8, "日本語日本語", "日\n... omitting 12 bytes ...\n語"},
		{0, "abc", "\n... omitting 3 bytes ...\n"},
	} {
		capture := contain.NewCapture(c.limit)
		capture.Write([]byte(c.input))
		if got := capture.String(); got != c.want {
			t.Errorf("%q within %d: got %q, want %q", c.input, c.limit, got, c.want)
		}
	}
}

func FuzzCapture(f *testing.F) {
	f.Add([]byte("the quick brown 狐 jumps over the lazy 犬"), uint8(13), uint8(2))
	f.Add([]byte("0123456789"), uint8(1), uint8(0))
	f.Fuzz(func(t *testing.T, input []byte, limit, step uint8) {
		capture := contain.NewCapture(int(limit))
		for chunk := range slices.Chunk(input, int(step)+1) {
			if n, err := capture.Write(chunk); n != len(chunk) || err != nil {
				t.Fatalf("Write = %d, %v", n, err)
			}
		}
		head, tail, dropped := capture.Parts()
		kept := len(head) + len(tail)
		if !bytes.HasPrefix(input, head) || !bytes.HasSuffix(input, tail) || kept+int(dropped) != len(input) ||
			kept > int(limit) || kept < min(len(input), int(limit))-2*(utf8.UTFMax-1) {
			t.Fatalf("got %q, %q and %d dropped", head, tail, dropped)
		}
		if utf8.Valid(input) && (!utf8.Valid(head) || !utf8.Valid(tail)) {
			t.Fatalf("a character is split in %q, %q", head, tail)
		}
	})
}
