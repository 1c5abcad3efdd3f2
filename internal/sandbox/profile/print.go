package profile

import (
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/contain/contain/internal/sandbox/protect"
)

const heading = `# The dev profile, as it applies to this workspace now. A policy that says
# profile = "dev" instead follows the workspace as it changes. Secrets, hooks and
# tools' settings are not listed, since every sandbox protects them. It also has a private home directory and
# the caches from outside, for which variables stand in here.
`

// Policy returns the settings as the text of a policy file.
func (s *Settings) Policy() (string, error) {
	write := append([]string{s.Workspace}, s.Write...)
	if s.Cache != "" {
		write = append(write, s.Cache)
	}
	env := slices.Concat(s.Env, protect.Variables(), Passed())
	if s.Path != "" {
		env = append(env, "PATH="+os.Getenv("PATH")+":"+s.Path)
	}
	var text strings.Builder
	text.WriteString(heading)
	err := toml.NewEncoder(&text).SetArraysMultiline(true).Encode(struct {
		Sandbox   bool     `toml:"sandbox"`
		Write     []string `toml:"write"`
		Read      []string `toml:"read"`
		DenyWrite []string `toml:"deny-write"`
		Hide      []string `toml:"hide"`
		ClearEnv  bool     `toml:"clear-env"`
		Env       []string `toml:"env"`
	}{true, write, s.Read, s.DenyWrite, s.Hide, true, env})
	return text.String(), err
}
