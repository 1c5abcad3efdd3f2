package ready

import (
	"strings"
	"testing"
)

// No URL can add a line to the request, or a word to its first line.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{"http://localhost:3000/health?a=b c", "http://u:p%0a@[::1]/%0d%0aX:", "http://a%0d%0ab/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		target, err := parseURL(address)
		if err != nil {
			return
		}
		text, want := request(target), 6
		if target.User != nil {
			want++
		}
		first, _, _ := strings.Cut(text, "\r\n")
		if strings.Count(text, "\n") != want || strings.Count(text, "\r") != want || strings.Count(first, " ") != 2 {
			t.Errorf("%q is asked for with %q", address, text)
		}
	})
}
