package rule

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func allows(t *testing.T, pattern, sent string) bool {
	t.Helper()
	r, err := ParseRequest("GET example.com" + pattern)
	if err != nil {
		t.Fatal(err)
	}
	segments, err := Segments(sent)
	return err == nil && r.Allows("GET", "example.com", HTTPSPort, segments)
}

func TestPaths(t *testing.T) {
	for _, c := range []struct{ pattern, allowed, refused string }{
		{"/", "/", "/a //"},
		{"/a/*", "/a/b /a/ /a/%40s%2Fb /%61/b", "/a /a/b/c /A/b /a%2Fb"},
		{"/a/*.tgz", "/a/b.tgz /a/.tgz", "/a/b.tgz/c /a/b.tg"},
		{"/a/**", "/a /a/ /a/b/c", `/ab /a/../b /a/./b /a/%2E%2e/b /a/..%2Fb /a/..;/b /a/%252e%252e/b /a//b /a/b\c /a/%5c /a/%00 /a/%zz`},
		{"/**/z", "/z /a/z /a/z/z", "/az /z/a"},
	} {
		for sent := range strings.FieldsSeq(c.allowed + " " + c.refused) {
			if got := allows(t, c.pattern, sent); got != slices.Contains(strings.Fields(c.allowed), sent) {
				t.Errorf("%s allows %s: %v", c.pattern, sent, got)
			}
		}
	}
}

func TestMalformedRequests(t *testing.T) {
	for _, text := range []string{"", "GET", "GET a.com", "get a.com/", "GET  a.com/", "GET https://a.com/", "GET a.com/x?y", "GET a.com/a**", "GET a.com/../a", "GET */a", "TRACE a.com/"} {
		if _, err := ParseRequest(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestHostIsNarrowedAtEveryWebPort(t *testing.T) {
	w, _ := ParseWeb([]string{"A@b.com:8443"}, []string{"GET a.com:8443/"}, nil)
	if !w.Reads("a.com", 443) || w.Allows("GET", "a.com", 443, []string{""}, false) || w.Reads("a.com", 22) || w.Reads("b.com", 443) || w.Narrows("b.com") {
		t.Errorf("%+v", w)
	}
}

func TestRefs(t *testing.T) {
	w := Web{Refs: []string{"refs/heads/agent/*"}}
	for ref, want := range map[string]bool{
		"refs/heads/agent/a": true, "refs/heads/agent/a/b": true,
		"refs/heads/agent": false, "refs/heads/agent/": false, "refs/heads/agents/a": false, "refs/heads/agent/../main": false, "refs/heads/agent/a\nb": false,
	} {
		if w.AllowsPush(ref) != want {
			t.Errorf("%q: want %v", ref, want)
		}
	}
}

// FuzzPaths holds the matcher to a regular expression, and what it allows to a path that cleaning leaves alone.
func FuzzPaths(f *testing.F) {
	f.Add("/a/**/b*c", "/a/x/y/bzc")
	f.Add("/*/**", "/%2e%2e/a")
	f.Fuzz(func(t *testing.T, pattern, sent string) {
		r, err := ParseRequest("GET example.com/" + pattern[min(1, len(pattern)):])
		segments, bad := Segments(sent)
		if err != nil || bad != nil {
			return
		}
		if decoded := "/" + strings.Join(segments, "/"); !strings.Contains(decoded, "//") && path.Clean(decoded+"/x") != strings.TrimSuffix(decoded, "/")+"/x" {
			t.Fatalf("%q leads elsewhere", sent)
		}
		ascii := func(text string) string { // which keeps each byte one character
			var b strings.Builder
			for _, c := range []byte(text) {
				b.WriteRune(rune(c))
			}
			return b.String()
		}
		expression := "^"
		for _, segment := range r.path {
			if segment == "**" {
				expression += `(\x00[^\x00]*)*`
			} else {
				expression += `\x00` + strings.ReplaceAll(regexp.QuoteMeta(ascii(segment)), `\*`, `[^\x00]*`)
			}
		}
		want := regexp.MustCompile(expression + "$").MatchString(ascii("\x00" + strings.Join(segments, "\x00")))
		if r.Allows("GET", "example.com", HTTPSPort, segments) != want {
			t.Fatalf("%q and %q: want %v", pattern, sent, want)
		}
	})
}
