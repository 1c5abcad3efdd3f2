package pgroup

import (
	"slices"
	"strings"
	"testing"
)

func TestMarksNest(t *testing.T) {
	outer := marked([]string{"A=1", markPrefix}, "aa")
	inner := marked(outer, "bb")
	if want := []string{"A=1", "CONTAIN_MARK=aa:bb"}; !slices.Equal(inner, want) {
		t.Errorf("got %q, want %q", inner, want)
	}
	for mark, want := range map[string]bool{"aa": true, "bb": true, "a": false, "aa:bb": false, "": false} {
		if hasMark(inner, mark) != want {
			t.Errorf("hasMark(%q) = %t", mark, !want)
		}
	}
	if hasMark(outer, "bb") || hasMark([]string{"OLD_CONTAIN_MARK=aa"}, "aa") {
		t.Error("a mark was found where there is none")
	}
}

func FuzzMarked(f *testing.F) {
	f.Add("A=1\x00CONTAIN_MARK=x::y\x00CONTAIN_MARK=")
	f.Fuzz(func(t *testing.T, block string) {
		env := marked(marked(strings.Split(block, "\x00"), "outer"), "inner")
		if !hasMark(env, "outer") || !hasMark(env, "inner") {
			t.Errorf("a mark is missing from %q", env)
		}
	})
}
