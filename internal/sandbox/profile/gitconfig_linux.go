package profile

import (
	"path/filepath"
	"strings"

	"github.com/contain/contain/internal/sys/glob"
)

// A setting is one line of Git's configuration.
type setting struct {
	section, subsection, name string // the first and last in lower case
	value                     string
}

// parseGitConfig reads the syntax of git-config(1). It skips what it cannot understand.
func parseGitConfig(text string) (settings []setting) {
	var current setting
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimLeft(text, " \t\n") {
		if text[0] == '[' {
			var header string
			header, text = gitValue(text[1:], ']')
			section, subsection, quoted := strings.Cut(header, " ")
			if !quoted {
				section, subsection, _ = strings.Cut(strings.ToLower(header), ".")
			}
			current.section, current.subsection = strings.ToLower(section), strings.TrimLeft(subsection, " ")
			continue
		}
		end := strings.IndexAny(text, "=\n#;")
		if end < 0 {
			end = len(text)
		}
		current.name, current.value, text = strings.ToLower(strings.TrimSpace(text[:end])), "true", text[end:]
		if rest, assigned := strings.CutPrefix(text, "="); assigned {
			current.value, text = gitValue(rest, '\n')
		} else {
			_, text, _ = strings.Cut(text, "\n")
		}
		if current.name != "" {
			settings = append(settings, current)
		}
	}
	return settings
}

// gitValue reads up to end, with quotes, escapes and comments.
func gitValue(text string, end byte) (value, rest string) {
	var out []byte
	quoted, kept := false, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n' || c == end && !quoted:
			return string(out[:kept]), text[i+1:]
		case (c == '#' || c == ';') && !quoted:
			_, rest, _ = strings.Cut(text[i:], "\n")
			return string(out[:kept]), rest
		case c == '"':
			quoted, kept = !quoted, len(out)
		case (c == ' ' || c == '\t') && !quoted:
			if len(out) > 0 {
				out = append(out, ' ')
			}
		case c == '\\' && i+1 < len(text):
			i++
			if at := strings.IndexByte("ntb", text[i]); at >= 0 {
				out = append(out, "\n\t\b"[at])
			} else if text[i] != '\n' {
				out = append(out, text[i])
			}
			kept = len(out)
		default:
			out = append(out, c)
			kept = len(out)
		}
	}
	return string(out[:kept]), ""
}

func formatGitConfig(settings []setting) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var text strings.Builder
	for _, s := range settings {
		text.WriteString("[" + s.section)
		if s.subsection != "" {
			text.WriteString(` "` + escape.Replace(s.subsection) + `"`)
		}
		text.WriteString("]\n\t" + s.name + ` = "` + escape.Replace(s.value) + "\"\n")
	}
	return text.String()
}

// A gitConfig is some files of configuration, with those that they include.
type gitConfig struct {
	settings []setting // that apply to the repository
	dormant  []setting // that would if a condition were met, as after a change of branch
	files    []string
}

func (c *gitConfig) get(section, name string) (value string) {
	for _, s := range c.settings {
		if s.section == section && s.subsection == "" && s.name == name {
			value = s.value
		}
	}
	return value
}

// load adds a file to c.
func (f *finder) load(c *gitConfig, path string, applies bool) {
	const maxFiles = 64 // they may include each other
	if path == "" || len(c.files) >= maxFiles {
		return
	}
	c.files = append(c.files, path)
	for _, s := range parseGitConfig(readSmall(path)) {
		switch {
		case s.name == "path" && (s.section == "include" || s.section == "includeif"):
			dir := filepath.Dir(path)
			f.load(c, from(dir, f.expand(s.value)), applies && (s.section == "include" || f.meets(s.subsection, dir)))
		case applies:
			c.settings = append(c.settings, s)
		default:
			c.dormant = append(c.dormant, s)
		}
	}
}

func (f *finder) expand(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return f.home + "/" + rest
	}
	return path
}

// meets judges the condition of an includeIf in a file in dir.
func (f *finder) meets(condition, dir string) bool {
	if f.repo == nil {
		return false
	}
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	switch kind {
	case "gitdir", "gitdir/i":
		if rest, ok := strings.CutPrefix(pattern, "~/"); ok && len(f.homes) > 0 {
			pattern = glob.Quote(f.homes[0]) + "/" + rest
		} else if rest, ok := strings.CutPrefix(pattern, "./"); ok {
			pattern = glob.Quote(dir) + "/" + rest
		} else if !filepath.IsAbs(pattern) {
			pattern = "**/" + pattern
		}
		return glob.Match(pattern, f.repo.gitDir) || kind == "gitdir/i" && glob.Match(strings.ToLower(pattern), strings.ToLower(f.repo.gitDir))
	case "onbranch":
		branch, ok := strings.CutPrefix(strings.TrimSpace(readSmall(f.repo.gitDir+"/HEAD")), "ref: refs/heads/")
		return ok && glob.Match(pattern, branch)
	case "hasconfig":
		for _, s := range parseGitConfig(readSmall(f.repo.common + "/config")) {
			if s.section == "remote" && s.name == "url" && glob.Match(strings.TrimPrefix(pattern, "remote.*.url:"), s.value) {
				return true
			}
		}
	}
	return false
}
