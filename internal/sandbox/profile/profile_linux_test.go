package profile

import (
	"maps"
	"os"
	"slices"
	"testing"
)

func TestParseGitConfig(t *testing.T) {
	got := parseGitConfig("\ufeff# a\r\n[User] Name = A  \"B #\" \\\nC ; d\n[includeIf \"gitdir:~/W/\"]\n\tpath=\"a\\\\b\"\n[a.B]\nbare")
	want := []setting{{"user", "", "name", "A  B # C"}, {"includeif", "gitdir:~/W/", "path", `a\b`}, {"a", "b", "bare", "true"}}
	if !slices.Equal(got, want) || !slices.Equal(parseGitConfig(formatGitConfig(want)), want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzGitConfig(f *testing.F) {
	f.Add("[user]\nname = \"a\\n[core]\" b\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, s := range parseGitConfig(text) {
			want := []setting{{"user", "", "name", s.value}}
			if got := parseGitConfig(formatGitConfig(want)); len(got) != 1 || got[0].name != "name" {
				t.Errorf("%q was written as %q", want, got)
			}
		}
	})
}

func TestIdentityFollowsConditionalIncludes(t *testing.T) {
	home := t.TempDir()
	for name, text := range map[string]string{
		"config": "[user]\nname = Home\n[includeIf \"gitdir:~/job/\"]\npath = job\n[includeIf \"gitdir:/elsewhere/\"]\npath = other",
		"job":    "[user]\nname = Job", "other": "[user]\nname = Other",
	} {
		if err := os.WriteFile(home+"/"+name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	f := &finder{home: home, homes: []string{home}, repo: &repository{gitDir: home + "/job/a/.git"}}
	f.load(&f.global, home+"/config", true)
	if f.global.get("user", "name") != "Job" || len(f.global.files) != 3 {
		t.Errorf("got %+v", f.global)
	}
}

func TestIgnoreRules(t *testing.T) {
	for rules, want := range map[string]bool{
		".env": true, ".env*\r\n": true, "/.env": false, "a/.env": true, "**/.env": true, ".env/": false, "#.env": false, "*\n!.env": false, "a/**": true, "[!a]env": true,
	} {
		if got := applyIgnoreRules(rules, "a/.env", false, false); got != want {
			t.Errorf("%q: got %v", rules, got)
		}
	}
}

func FuzzIgnoreRules(f *testing.F) {
	f.Add("\ufeff*.log\r\n![a\n/**/b/**\n\\", true)
	f.Fuzz(func(t *testing.T, rules string, before bool) {
		if !applyIgnoreRules(rules+"\n.env", "a/.env", false, before) || applyIgnoreRules(rules+"\n!.env", "a/.env", false, before) {
			t.Errorf("the last rule does not win after %q", rules)
		}
	})
}

func FuzzMemo(f *testing.F) {
	f.Add("\x0012\x00.git/a\x00/.env\x00x")
	f.Fuzz(func(t *testing.T, text string) {
		if m := parseMemo(memoHeader + text); !maps.Equal(parseMemo(m.String()), m) {
			t.Errorf("%v does not read back", m)
		}
	})
}

func TestMemoOfVersion1Opens(t *testing.T) {
	want := memo{"": {12, ".git/a"}, "/.env": {34, hiddenFile}}
	if got := parseMemo("contain-scan 1\x00\x0012\x00.git/a\x00/.env\x0034\x00/\x00"); !maps.Equal(got, want) || !maps.Equal(parseMemo(want.String()), want) {
		t.Errorf("got %v", got)
	}
}
