package stack

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/config"
)

// shellLine returns what /bin/sh is to run for a service's line. The shell is made to become the program
// of a simple command, so that the stop signal for the leader reaches that. Not every shell does so by itself.
//
// A service with no probe is ready once its shell has started, so a program that is plainly missing is named too.
func shellLine(cmd *contain.Cmd, line string) (script, missing string) {
	line = strings.TrimSpace(line)
	assignments, program, ok := simpleCommand(line)
	if !ok {
		return line, ""
	}
	line = assignments + "exec " + line[len(assignments):]
	// A sandbox may have files that the machine lacks.
	if cmd.Sandbox == nil && !strings.Contains(assignments, "PATH=") && !strings.ContainsAny(program, `$'"\~*?[`) && isMissing(cmd, program) {
		return line, program
	}
	return line, ""
}

// simpleCommand returns the start of a line that runs one program, and does nothing else.
func simpleCommand(line string) (assignments, program string, ok bool) {
	const own = " ! . : [ [[ { alias builtin cd command echo eval exec exit export kill printf read set source test time trap type ulimit umask unset wait "
	if strings.ContainsAny(unquoted(strings.ReplaceAll(line, ">&", ">")), ";&|()\n") {
		return "", "", false
	}
	for rest := line; rest != ""; {
		end := strings.IndexAny(unquoted(rest)+" ", " \t")
		if word := rest[:end]; strings.Contains(own, " "+word+" ") || word[0] == '#' || strings.ContainsAny(word, "`<>{") {
			break
		} else if !strings.Contains(word, "=") {
			return line[:len(line)-len(rest)], word, true
		}
		rest = strings.TrimLeft(rest[end:], " \t")
	}
	return "", "", false
}

// unquoted returns a line for the shell with an x for each byte that is quoted.
func unquoted(line string) string {
	text := []byte(line)
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'' && i+1 < len(text):
			i++
			text[i] = 'x'
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			text[i] = 'x'
		}
	}
	return string(text)
}

// isMissing reports whether cmd's shell is sure not to find program.
func isMissing(cmd *contain.Cmd, program string) bool {
	search, known := config.Env(cmd.Environ()).Lookup("PATH")
	if strings.Contains(program, "/") {
		search, known = "", true
	}
	for dir := range strings.SplitSeq(search, ":") {
		path := program
		if dir != "" {
			path = dir + "/" + program
		}
		if !filepath.IsAbs(path) {
			path = cmd.Dir + "/" + path
		}
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	return known
}
