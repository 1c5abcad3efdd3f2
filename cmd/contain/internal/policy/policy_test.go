package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func testFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.Bool("sandbox", false, "confine it")
	flags.String("timeout", "", "after `DURATION`")
	flags.String("network", "", "its `NETWORK`")
	flags.String("idle-on", "", "`LIST` of signs")
	flags.String("read", "", "read `PATH`; may be repeated")
	flags.String("publish", "", "publish `[PORT:]PORT`; may be repeated")
	return flags
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"# a\n":                                "1: the policy is empty; for the plain sandbox, write sandbox = true",
		"\ufeffsandbox = true\r\ntimeout = 90": "1:sandbox=true 2:timeout=90 ",
		"idle-on = ['cpu', 'io']":              "1:idle-on=cpu,io ",
		"publish = [\n1_000,\n# a\n'1:2']":     "2:publish=1000 4:publish=1:2 ",
		"read = {path='no', optional=true}":    "",
		"# a\n\nsandbx = true":                 `3: unknown key "sandbx"; did you mean sandbox?`,
		"idle_on = 'io'":                       `1: unknown key "idle_on"; did you mean idle-on?`,
		"\nsandbox = 'true'":                   "2: sandbox: want true or false, without quotes",
		"network = 1":                          "1: network: want a string in quotes",
		"timeout = true":                       "1: timeout: want a string or a number",
		"timeout = [1]":                        "1: timeout takes one value, not a list",
		"timeout = 1\ntimeout = 2":             "2: timeout is set twice",
		"\n[sandbox]":                          `2: a policy has no tables; remove the heading "sandbox"`,
		"read = [1]":                           `1: read: want a path in quotes, or {path = "...", optional = true}`,
		"timeout = 1\n\nnetwork = 'a":          "3: this is not TOML: ",
		"timeout = 1\nnetwork = ":              "2: this is not TOML: ",
		"\n\nnetwork = host\n":                 "3: this is not TOML: ",
	} {
		settings, err := Parse([]byte(text), t.TempDir(), testFlags())
		got := ""
		for _, s := range settings {
			got += fmt.Sprintf("%d:%s=%s ", s.Line, s.Flag.Name, s.Value)
		}
		if err != nil {
			got = err.Error()
		}
		if got != want && (!strings.HasSuffix(want, "TOML: ") || !strings.HasPrefix(got, want)) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("read = ['/', {path = 'a', optional = true}]\ntimeout = 1.5")
	f.Add("read = " + strings.Repeat("[", 5000))
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Parse([]byte(text), "/", testFlags()); err != nil && !strings.ContainsAny(err.Error()[:1], "123456789") {
			t.Errorf("the error has no line: %v", err)
		}
	})
}
