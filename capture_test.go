package contain_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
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

func TestCaptureOfManyBlocks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	input := make([]byte, 1<<20)
	for i := range input {
		input[i] = byte(random.IntN(utf8.RuneSelf))
	}
	for _, limit := range []int{128 << 10, 300_001, len(input) - 1, len(input), 2 << 20} {
		capture := contain.NewCapture(limit)
		for chunk := range slices.Chunk(input, 1+random.IntN(200_000)) {
			capture.Write(chunk)
		}
		want := input
		if dropped := len(input) - limit; dropped > 0 {
			want = fmt.Appendf(nil, "%s\n... omitting %d bytes ...\n%s", input[:limit/2], dropped, input[limit/2+dropped:])
		}
		var written bytes.Buffer
		if n, err := capture.WriteTo(&written); err != nil || n != int64(len(want)) || !bytes.Equal(written.Bytes(), want) || !bytes.Equal(capture.Bytes(), want) {
			t.Errorf("within %d: wrote %d bytes, %v; they or Bytes differ from the %d wanted", limit, n, err, len(want))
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
