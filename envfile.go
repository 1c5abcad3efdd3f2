package contain

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/joho/godotenv"

	"github.com/contain/contain/internal/config"
)

// maxEnvFile is the size of the largest file in [Variables.Files].
const maxEnvFile = 128 << 10

// apply makes the changes to env. If a file cannot be read, it makes the others.
func (v Variables) apply(env config.Env) (_ config.Env, err error) {
	env = config.Variables{Unset: v.Unset}.Apply(env)
	for _, name := range v.Files {
		values, failure := v.readFile(name, env)
		if failure != nil && err == nil {
			err = fmt.Errorf("contain: %s: %w", config.Name("Variables.Files"), failure)
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			env = env.With(key, values[key])
		}
	}
	return config.Variables{Set: v.Set}.Apply(env), err
}

// readFile never quotes the file in an error, as the library would.
func (v Variables) readFile(name string, env config.Env) (map[string]string, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxEnvFile+1))
	switch text = bytes.TrimPrefix(text, []byte("\ufeff")); {
	case err != nil:
		return nil, err
	case len(text) > maxEnvFile:
		return nil, errors.New(name + " has over 128 KiB")
	case bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New(name + " is not text in UTF-8")
	}
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	if v.Verbatim {
		return parseVerbatim(string(text)), nil
	}
	values, ok := parseEnv(markReferences(text))
	if !ok {
		return nil, fmt.Errorf("%s:%d: want NAME=VALUE, with any quote closed", name, firstBadLine(text))
	}
	for key, value := range values {
		parts := strings.Split(value, "\x00")
		for i := 1; i < len(parts); i += 2 {
			inherited, set := env.Lookup(parts[i])
			if !set && parts[i] != "" && parts[i] != key {
				return nil, fmt.Errorf("%s: the value of %s has a $ before a name that is not set; put it in single quotes to keep that as it is", name, key)
			}
			if _, cleared := os.LookupEnv(key); !set && parts[i] == key && v.Clear && cleared && !slices.Contains(v.Set, key) {
				return nil, fmt.Errorf("%s: the value of %s adds to the caller's, which this workload does not inherit; write it in full", name, key)
			}
			parts[i] = inherited
		}
		if values[key] = strings.Join(parts, ""); value == "\x00"+key+"\x00" { // the file only refers to it
			delete(values, key)
		}
	}
	return values, nil
}

func parseVerbatim(text string) map[string]string {
	values, escape := map[string]string{}, regexp.MustCompile(`\\(.)`)
	for _, entry := range regexp.MustCompile(`(?m)^(\w+)=(?:'(.*)'|"(.*)"|(.*))$`).FindAllStringSubmatch(text, -1) {
		single, double, bare := entry[2], entry[3], entry[4]
		values[entry[1]] = single + escape.ReplaceAllString(strings.ReplaceAll(double, `\n`, "\n"), "$1") + bare
	}
	return values
}

// markReferences begins text with a definition of each $NAME in it as NAME between two NULs. The library
// knows only the file's own variables, and would drop any other in silence. It would also drop an
// escaped quote at the end of a value, which an empty mark prevents.
func markReferences(text []byte) (marked []byte) {
	for _, match := range regexp.MustCompile(`\$\(?\{?([A-Z0-9_]+)`).FindAllSubmatch(text, -1) {
		marked = fmt.Appendf(marked, "%s='\x00%[1]s\x00'\n", match[1])
	}
	return append(marked, bytes.ReplaceAll(text, []byte(`\""`), []byte("\\\"\x00\x00\""))...)
}

func parseEnv(text []byte) (map[string]string, bool) {
	values, err := godotenv.UnmarshalBytes(append(slices.Clip(text), '\n'))
	for name := range values {
		if name == "" || strings.ContainsAny(name, " \t\r\n") {
			return nil, false
		}
	}
	return values, err == nil
}

// firstBadLine finds the line from which no further ones make a whole entry.
func firstBadLine(text []byte) (line int) {
	const longestEntry = 200 // lines
	var entry []byte
	n, line := 0, 1
	for next := range bytes.Lines(text) {
		entry, n = append(entry, next...), n+1
		if _, ok := parseEnv(entry); ok {
			entry, line = nil, n+1
		} else if n-line > longestEntry {
			break
		}
	}
	return line
}
