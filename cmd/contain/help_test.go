package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/settings"
)

func TestHelpHasEachFlagOnce(t *testing.T) {
	known := map[string]bool{}
	for _, c := range commands() {
		var help strings.Builder
		flags, _ := c.flags()
		printFlags(&help, flags)
		flags.VisitAll(func(f *pflag.Flag) {
			known[f.Name] = true
			entry := "\n      --" + f.Name + " "
			if f.Shorthand != "" {
				entry = "\n  -" + f.Shorthand + ", --" + f.Name + " "
			}
			if count := strings.Count(help.String(), entry); count != 1 && !f.Hidden {
				t.Errorf("the help of %s has --%s %d times", c.name, f.Name, count)
			}
		})
	}
	for _, s := range settings.Table() {
		if !known[s.Name] {
			t.Errorf("no command has --%s", s.Name)
		}
	}
}
