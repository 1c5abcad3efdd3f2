package main

import (
	"embed"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/sandbox/profile"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/named"
	"github.com/contain/contain/overlay"
)

//go:embed completion
var completionScripts embed.FS

const completionHelp = `
Commands, flags and the names of workloads, overlays and profiles are completed. To turn that on:
  bash  echo 'eval "$(contain completion bash)"' >>~/.bashrc
  zsh   echo 'eval "$(contain completion zsh)"' >>~/.zshrc   (after compinit)
  fish  contain completion fish >~/.config/fish/completions/contain.fish
`

func completionCommand() command {
	return command{
		name:    "completion",
		args:    "bash|zsh|fish",
		summary: "Print a shell's completion script",
		help:    completionHelp,
		define:  func(*pflag.FlagSet) action { return printCompletion },
	}
}

func printCompletion(args []string) (status, error) {
	script, err := completionScripts.ReadFile("completion/contain." + strings.Join(args, " "))
	if err != nil {
		return 0, errors.New("completion takes one of bash, zsh and fish")
	}
	return 0, show(string(script))
}

// candidatesCommand is what the scripts call, with "--" and the words up to the
// cursor. It prints a candidate a line, with a description after a tab, or asks
// the shell to complete ":files" or, so many words on, a ":command".
func candidatesCommand() command {
	return command{
		name:   "__complete",
		hidden: true,
		define: func(*pflag.FlagSet) action {
			return func(words []string) (status, error) {
				var out strings.Builder
				for _, line := range candidates(words) {
					out.WriteString(line + "\n")
				}
				return 0, show(out.String())
			}
		},
	}
}

func candidates(words []string) []string {
	if len(words) == 0 {
		return nil
	}
	before, current := words[:len(words)-1], words[len(words)-1]
	if len(before) == 0 || slices.Equal(before, []string{"help"}) {
		return matching(commandCandidates(), "", current)
	}
	c, err := findCommand(before[0])
	if err != nil {
		return nil
	}
	flags, _ := c.flags()
	nameFirst := c.name == "exec" // and then the command
	var awaited *pflag.Flag       // whose value comes next
	var given []string            // the arguments so far, without flags
	for i := 1; i < len(before); i++ {
		switch word := before[i]; {
		case word == "=": // bash splits --flag=value into three words
		case awaited != nil && (word == ":" || words[i+1] == ":"): // and a URL at its colons
		case awaited != nil:
			awaited = nil
		case word == "--" && c.flagsFirst:
			return []string{":command", strconv.Itoa(i + 1)}
		case strings.HasPrefix(word, "-"):
			awaited = flagTakingValue(flags, word)
		case nameFirst:
			nameFirst = false
		case c.flagsFirst:
			return []string{":command", strconv.Itoa(i)}
		default:
			given = append(given, word)
		}
	}
	switch name, value, joined := strings.Cut(current, "="); {
	case awaited != nil:
		return valueCandidates(awaited, "", strings.TrimPrefix(current, "="))
	case joined && flagTakingValue(flags, name) != nil:
		return valueCandidates(flagTakingValue(flags, name), name+"=", value)
	case strings.HasPrefix(current, "-"):
		return matching(flagCandidates(flags), "", current)
	case c.flagsFirst && !nameFirst:
		return []string{":command", strconv.Itoa(len(before))}
	default:
		return matching(argumentCandidates(c, given), "", current)
	}
}

func matching(all []string, prefix, typed string) (lines []string) {
	for _, line := range all {
		if strings.HasPrefix(line, typed) {
			lines = append(lines, prefix+line)
		}
	}
	return lines
}

func flagTakingValue(flags *pflag.FlagSet, word string) *pflag.Flag {
	flag := flags.Lookup(strings.TrimPrefix(word, "--"))
	if len(word) == 2 && word[0] == '-' {
		flag = flags.ShorthandLookup(word[1:])
	}
	if flag == nil || flag.NoOptDefVal != "" || !strings.HasPrefix(word, "-") {
		return nil
	}
	return flag
}

func commandCandidates() (lines []string) {
	for _, c := range commands() {
		if !c.hidden {
			lines = append(lines, c.name+"\t"+c.summary)
		}
	}
	return lines
}

func flagCandidates(flags *pflag.FlagSet) (lines []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		_, usage := pflag.UnquoteUsage(&pflag.Flag{Usage: usageOf(flag), Value: flag.Value})
		lines = append(lines, "--"+flag.Name+"\t"+usage)
	})
	return lines
}

func valueCandidates(flag *pflag.Flag, prefix, typed string) []string {
	s := settingOf(flag)
	if kind, _ := pflag.UnquoteUsage(flag); kind == "DIR" || (s != nil && s.Kind.IsPath()) {
		return []string{":files"}
	}
	var values []string
	if s != nil && s.Choices != nil {
		values = s.Choices()
	}
	last := strings.LastIndexByte(typed, ',') + 1 // of a list
	return matching(values, prefix+typed[:last], typed[last:])
}

func argumentCandidates(c command, given []string) []string {
	var names []string // a shell has no place for an error
	switch {
	case c.name == "signal" && len(given) == 1:
		return settings.UsualSignals()
	case c.name == "ci" && slices.Equal(given, []string{"gitlab"}):
		return []string{"config", "prepare", "run", "cleanup"}
	case len(given) > 0 && c.args != "NAME...":
		return nil
	case c.name == "completion" || c.name == "ci":
		return strings.Split(strings.Fields(c.args)[0], "|")
	case c.name == "diff" || c.name == "apply" || c.name == "discard":
		names, _ = overlay.Names()
	case c.name == "profile":
		names = profile.Names()
	case strings.HasPrefix(c.args, "NAME"):
		names, _ = named.Names(named.NamesOptions{IncludeEnded: c.name == "logs" || c.name == "wait"})
		for i, name := range names {
			names[i] = shortName(name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(given, name) })
}
