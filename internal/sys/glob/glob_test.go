package glob

import "testing"

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"*.pem", ".a.pem", true},
		{"*.pem", "a/b.pem", false},
		{"**/*.pem", "b.pem", true},
		{"/a/**/b/**/c", "/a/b/x/b/y/c", true},
		{"/a/**/b/c", "/a/b/b/c", true},
		{"/a/**/b", "/a/b/c", false},
		{"a/**", "a/b/c", true},
		{"a", "a/b", false},
		{"a/b", "a", false},
	} {
		if got := Match(c.pattern, c.name); got != c.want {
			t.Errorf("Match(%q, %q) = %v", c.pattern, c.name, got)
		}
	}
}

func FuzzMatch(f *testing.F) {
	f.Add("/a/**/[b-c]*/**", "/a/x/b/y")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if Match(pattern, name) && !Match("**/"+pattern+"/**", "a/"+name) {
			t.Errorf("%q matches %q, and with ** around it does not", pattern, name)
		}
	})
}

func FuzzQuote(f *testing.F) {
	f.Add(`/a[b]/*\?/**`)
	f.Fuzz(func(t *testing.T, name string) {
		if fixed, rest := Split(Quote(name)); fixed != name || rest != "" || !Match(Quote(name), name) {
			t.Errorf("%q is quoted as %q, which splits into %q and %q", name, Quote(name), fixed, rest)
		}
	})
}
