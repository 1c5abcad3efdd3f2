package git

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/sandbox/redact"
)

// A setting is one entry of Git's configuration.
type setting struct {
	key
	value string
}

func (k key) String() string {
	if k.subsection == "" {
		return k.section + "." + k.name
	}
	return k.section + "." + k.subsection + "." + k.name
}

func (k key) isInclude() bool {
	return k.name == "path" && (k.section == "include" || k.section == "includeif")
}

// parse has Git read the text of one file, without those that it includes.
func (t Tool) parse(text string) (settings []setting, err error) {
	if text == "" {
		return nil, nil
	}
	list, err := t.alone().run("/", []string{text}, 0, "config", "--file", "-", "--no-includes", "--list", "-z")
	for entry := range strings.SplitSeq(list, "\x00") {
		name, value, assigned := strings.Cut(entry, "\n")
		if !assigned {
			value = "true"
		}
		if k, ok := parseKey(name); ok {
			settings = append(settings, setting{k, value})
		}
	}
	return settings, err
}

func parseKey(text string) (k key, ok bool) {
	first, last := strings.IndexByte(text, '.'), strings.LastIndexByte(text, '.')
	if first <= 0 {
		return k, false
	}
	return key{strings.ToLower(text[:first]), text[min(first+1, last):last], strings.ToLower(text[last+1:])}, true
}

func format(settings []setting) string {
	header, value := strings.NewReplacer(`\`, `\\`, `"`, `\"`), strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var text strings.Builder
	for i, s := range settings {
		if i == 0 || s.section != settings[i-1].section || s.subsection != settings[i-1].subsection {
			text.WriteString("[" + s.section)
			if s.subsection != "" {
				text.WriteString(` "` + header.Replace(s.subsection) + `"`)
			}
			text.WriteString("]\n")
		}
		quote := ""
		if strings.ContainsAny(s.value, "#;\t\r\v\f") || strings.TrimSpace(s.value) != s.value {
			quote = `"`
		}
		text.WriteString("\t" + s.name + " = " + quote + value.Replace(s.value) + quote + "\n")
	}
	return text.String()
}

// get returns the value that wins.
func get(settings []setting, section, name string) string {
	for _, s := range slices.Backward(settings) {
		if s.key == (key{section, "", name}) {
			return s.value
		}
	}
	return ""
}

func isTrue(value string) bool { return oneOf(strings.ToLower(value), "true yes on 1") }

// oneOf reports whether word is in a list with spaces between.
func oneOf(word, list string) bool {
	return !strings.Contains(word, " ") && strings.Contains(" "+list+" ", " "+word+" ")
}

func mentions(text, words string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(strings.Fields(words), func(word string) bool { return strings.Contains(text, word) })
}

// withoutSecrets drops the settings that hold a credential, and takes those out of URLs.
func withoutSecrets(settings []setting) (kept []setting) {
	for _, s := range settings {
		if s.section == "credential" || oneOf(s.name, "extraheader cookiefile smtppass") || s.section != "alias" && redact.Secret(s.name) ||
			s.section == "alias" && mentions(s.value, "token= token: password= secret= authorization: bearer") {
			continue
		}
		s.subsection, s.value = redact.URLs(s.subsection), redact.URLs(s.value)
		if _, host, ok := strings.Cut(s.value, "@"); ok && s.name == "proxy" { // it needs no scheme
			s.value = host
		}
		kept = append(kept, s)
	}
	return kept
}

// passed reports whether one of the user's own settings goes into a sandbox. Other programs'
// sections may hold anything, and signing needs a key that the sandbox does not have.
func passed(s setting) bool {
	switch s.section {
	case "http":
		return oneOf(s.name, "sslcainfo sslverify postbuffer version")
	case "core":
		return !oneOf(s.name, "fsmonitor askpass")
	case "lfs":
		return s.subsection == ""
	}
	return !oneOf(s.name, "gpgsign signingkey forcesignannotated") && oneOf(s.section, `add advice alias am apply attr author blame branch checkout clean clone `+
		`color column commit committer diff difftool feature fetch filter format fsck gc grep help hook i18n include includeif index init interactive log mailmap merge `+
		`mergetool notes pack pager pretty protocol pull push rebase receive remote repack rerere revert safe sequence stash status submodule tag `+
		`trailer transfer uploadpack url user versionsort worktree`)
}

// inert reports whether a setting is known to make Git run no program, and read or write no other file.
func inert(s setting) bool {
	switch s.section {
	case "core":
		return oneOf(s.name, `repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf eol safecrlf `+
			`sparsecheckout sparsecheckoutcone quotepath whitespace abbrev untrackedcache compression commentchar longpaths preloadindex commitgraph multipackindex`) ||
			s.name == "fsmonitor" && s.value == "false"
	case "extensions":
		return oneOf(s.name, "worktreeconfig objectformat partialclone relativeworktrees preciousobjects") || s.name == "refstorage" && oneOf(s.value, "files reftable")
	case "branch":
		return oneOf(s.name, "merge rebase description autosetupmerge autosetuprebase sort vscode-merge-base gh-merge-base") ||
			oneOf(s.name, "remote pushremote") && plainURL(s.value)
	case "remote":
		return plainURL(s.subsection) && (oneOf(s.name, "fetch push mirror tagopt prune prunetags promisor partialclonefilter skipdefaultupdate skipfetchall gh-resolved") ||
			oneOf(s.name, "url pushurl pushdefault") && plainURL(s.value))
	case "submodule":
		return oneOf(s.name, "active branch ignore shallow recurse fetchrecursesubmodules fetchjobs") ||
			s.name == "url" && plainURL(s.value) || s.name == "update" && oneOf(s.value, "checkout rebase merge none")
	case "filter": // as git lfs install writes it
		return s.subsection == "lfs" && (s.name == "required" || slices.Contains([]string{"git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process"}, s.value))
	case "user", "author", "committer", "advice", "color", "column", "feature", "index", "rerere", "status":
		return s.name != "signingkey"
	}
	return oneOf(s.section+"."+s.name, `init.defaultbranch pull.rebase pull.ff push.default push.autosetupremote push.followtags fetch.prune fetch.prunetags `+
		`merge.conflictstyle merge.ff merge.renames merge.renamelimit merge.log merge.autostash rebase.autosquash rebase.autostash rebase.updaterefs `+
		`diff.algorithm diff.renames diff.renamelimit diff.colormoved diff.mnemonicprefix diff.noprefix diff.submodule log.date log.decorate log.follow tag.sort `+
		`gc.auto gc.autodetach maintenance.auto commit.verbose commit.cleanup receive.denycurrentbranch receive.denynonfastforwards `+
		`uploadpack.allowfilter uploadpack.allowanysha1inwant lfs.repositoryformatversion lfs.access lfs.locksverify`) ||
		s.name == "gpgsign" && s.value == "false"
}

// plainURL is false for a URL that names a helper program, or could pass for an option.
func plainURL(url string) bool {
	if scheme, rest, ok := strings.Cut(url, "://"); ok {
		return oneOf(scheme, "https http ssh git file git+ssh") && !strings.HasPrefix(rest, "-")
	}
	return !strings.HasPrefix(url, "-") && !strings.Contains(url, "::")
}

// command returns the command line in a setting, or "".
func command(s setting) string {
	text, shell := strings.CutPrefix(strings.TrimPrefix(s.value, ":(optional)"), "!")
	if shell || s.section == "pager" || oneOf(s.section, "difftool mergetool browser man") && s.name == "path" || strings.HasSuffix(s.name, "cmd") ||
		strings.HasSuffix(s.name, "command") || oneOf(s.name, `fsmonitor editor pager askpass gitproxy clean smudge process textconv external driver helper program `+
		`difffilter uploadpack receivepack packobjectshook recentobjectshook smtpserver tunnel`) {
		return text
	}
	return ""
}

// scripts returns the words of a command line that may name a program by its path. The top of
// the working tree, where Git runs most commands, is written ".". It cannot follow every shell's trick.
func scripts(line string) (found []string) {
	for _, top := range []string{"$(git rev-parse --show-toplevel)", "`git rev-parse --show-toplevel`", "$(pwd)", "${PWD}", "$PWD", "${GIT_WORK_TREE}", "$GIT_WORK_TREE"} {
		line = strings.ReplaceAll(line, top, ".")
	}
	line = strings.NewReplacer("$(git rev-parse --git-dir)", ".git", "$(git rev-parse --git-common-dir)", ".git", "${GIT_DIR}", ".git", "$GIT_DIR", ".git", "${HOME}", "~", "$HOME", "~").Replace(line)
	previous := ""
	for _, word := range words(line) {
		interpreted := oneOf(strings.TrimRight(filepath.Base(previous), "0123456789."), "sh bash dash zsh python perl ruby node php source") || previous == "." || previous == "-f"
		switch {
		case word == "" || word[0] == '-' || strings.Contains(word, "://"):
		case strings.ContainsAny(word, " \t\n;&|"): // a quoted path, or the argument of sh -c
			if word != line {
				found = append(found, scripts(word)...)
			}
			if previous != "-c" && (interpreted || previous == "") {
				found = append(found, word)
			}
		case strings.ContainsAny(word, "$*%"):
		case interpreted || strings.Contains(word, "/") && oneOf(previous, "exec env then do else") || previous == "" && strings.Contains(word, "/") ||
			oneOf(filepath.Ext(word), ".sh .bash .py .pl .rb .js .mjs .cjs .ts .awk .sed .jq"):
			found = append(found, word)
		}
		if isVariable := previous == "" && strings.Contains(word, "="); !isVariable && (!interpreted || !strings.HasPrefix(word, "-") || word == "-c") {
			previous = word
		}
	}
	return found
}

// words splits a command line as a shell would. An empty word stands between commands.
func words(line string) (list []string) {
	var word []byte
	var quote byte
	for i := 0; i <= len(line); i++ {
		switch {
		case i == len(line) || quote == 0 && strings.IndexByte(" \t\n;&|()`<>", line[i]) >= 0:
			if len(word) > 0 {
				list, word = append(list, string(word)), nil
			}
			if i < len(line) && strings.IndexByte("<>", line[i]) >= 0 {
				list = append(list, "->") // a file to read or write follows
			} else if i < len(line) && line[i] != ' ' && line[i] != '\t' {
				list = append(list, "")
			}
		case line[i] == quote:
			quote = 0
		case quote == 0 && (line[i] == '"' || line[i] == '\''):
			quote = line[i]
		case line[i] == '\\' && quote != '\'' && i+1 < len(line):
			i++
			word = append(word, line[i])
		default:
			word = append(word, line[i])
		}
	}
	if i := slices.Index(list, "{"); i >= 0 { // of f() { ./x; }; f
		list[i] = ""
	}
	return list
}
