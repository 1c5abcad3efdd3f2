package network

import (
	"strings"
	"testing"
)

func TestPlaceholderKeepsOnlyAKnownKindOfPrefix(t *testing.T) {
	for prefix, rest := range map[string]string{
		"ghp_":          strings.Repeat("!", 36),
		"sk-ant-api03-": "ab-" + strings.Repeat("!", 90),
		"github_pat_":   strings.Repeat("!", 82),
		"":              "a1b2c3d4-0000-0000-0000-000000000000",
	} {
		got := placeholder(prefix + rest)
		if random, kept := strings.CutPrefix(got, prefix); !kept || len(random) != len(rest) || strings.ContainsAny(random, "!-") || got == placeholder(prefix+rest) {
			t.Errorf("%s%s became %s", prefix, rest, got)
		}
	}
}
