package settings

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/contain/contain"
)

func parseText(text, dir string) ([]Value, error) {
	return parsePolicy(&document{name: "p", dir: dir, text: []byte(text)}, Run)
}

func TestParsePolicy(t *testing.T) {
	for text, want := range map[string]string{
		"# a\n":                                "1: the policy is empty; for the plain sandbox, write sandbox = true",
		"\ufeffsandbox = true\r\ntimeout = 90": "1:sandbox=true 2:timeout=90 ",
		"idle-on = ['cpu', 'io']":              "1:idle-on=cpu,io ",
		"publish = [\n1_000,\n# a\n'1:2']":     "1:publish=1000 1:publish=1:2 ",
		"\nready-port = 1":                     "2: ready-port cannot be honoured here; it is a flag of another command",
		strings.Repeat("a=", 2001):             " a policy cannot have more than 2000 equals signs and headings",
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
		values, err := parseText(text, t.TempDir())
		got := ""
		for _, v := range values {
			got += fmt.Sprintf("%s:%s=%s ", v.place()[len("p:"):], v.Name, v.Text)
		}
		if err != nil {
			got = err.Error()[len("p:"):]
		}
		if got != want && (!strings.HasSuffix(want, "TOML: ") || !strings.HasPrefix(got, want)) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestEveryFieldIsOneOfCmd(t *testing.T) {
	for _, s := range Table() {
		field := reflect.TypeFor[contain.Cmd]()
		for name := range strings.SplitSeq(s.Field, ".") {
			if field.Kind() == reflect.Pointer {
				field = field.Elem()
			}
			if found, ok := field.FieldByName(name); ok {
				field = found.Type
			} else if s.Field != "" {
				t.Errorf("--%s: Cmd has no %s", s.Name, s.Field)
			}
		}
		if !strings.Contains(s.Help, s.Value) || (s.Value == "") != (s.Kind == Switch) {
			t.Errorf("--%s: the help does not name its value, %q", s.Name, s.Value)
		}
	}
}

func FuzzParsePolicy(f *testing.F) {
	f.Add("read = ['/', {path = 'a', optional = true}]\ntimeout = 1.5")
	f.Add("read = " + strings.Repeat("[", 5000))
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parseText(text, "/"); err != nil && !strings.ContainsAny(err.Error()[2:3], "123456789") && !strings.Contains(err.Error(), "a policy cannot") {
			t.Errorf("the error has no line: %v", err)
		}
	})
}
