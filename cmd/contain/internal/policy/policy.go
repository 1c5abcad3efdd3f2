// Package policy reads a file of TOML whose keys are the names of flags. It learns
// each key and its type from the flag itself, so there is no list to keep.
package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/sys/glob"
)

// MaxSize is the size of the largest file that is read.
const MaxSize = 1 << 20

// A Setting is one value for one flag, as a command line would spell it.
type Setting struct {
	Flag  *pflag.Flag
	Value string
	Line  int
}

// Read returns the settings in a file, for those of flags.
func Read(path string, flags *pflag.FlagSet) ([]Setting, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--policy: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("--policy: %w", err)
	} else if len(text) > MaxSize {
		return nil, fmt.Errorf("%s: a policy cannot be larger than 1 MiB", path)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	settings, err := Parse(text, dir, flags)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	return settings, nil
}

type reader struct {
	unstable.Parser
	dir    string
	line   int // of the text at offset
	offset int
}

// Parse is Read for the text of a file in dir. Its errors begin with a line's number.
func Parse(text []byte, dir string, flags *pflag.FlagSet) (settings []Setting, err error) {
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
		return nil, errors.New("1: this is UTF-16, and TOML must be saved as UTF-8")
	}
	r := &reader{dir: dir, line: 1}
	r.Reset(bytes.TrimPrefix(text, []byte("\ufeff")))
	var seen []*pflag.Flag
	for r.NextExpression() {
		flag, err := r.key(r.Expression(), flags)
		if err == nil && slices.Contains(seen, flag) {
			err = fmt.Errorf("%s is set twice", flag.Name)
		}
		if seen = append(seen, flag); err == nil {
			settings, err = r.values(settings, flag, r.Expression().Value())
		}
		if err != nil {
			return nil, fmt.Errorf("%d: %w", r.line, err)
		}
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](r.Error()); ok {
		r.advance(cap(r.Data()) - cap(syntax.Highlight))
		return nil, fmt.Errorf("%d: this is not TOML: %s", r.line, syntax.Message)
	}
	if r.Error() == nil && len(seen) == 0 { // as a failed redirection leaves it
		return nil, errors.New("1: the policy is empty; for the plain sandbox, write sandbox = true")
	}
	return settings, r.Error()
}

// advance counts the lines up to offset.
func (r *reader) advance(offset int) {
	if offset > r.offset && offset <= len(r.Data()) {
		r.line += bytes.Count(r.Data()[r.offset:offset], []byte("\n"))
		r.offset = offset
	}
}

func (r *reader) key(expression *unstable.Node, flags *pflag.FlagSet) (*pflag.Flag, error) {
	var parts []string
	for keys := expression.Key(); keys.Next(); {
		r.advance(int(keys.Node().Raw.Offset))
		parts = append(parts, string(keys.Node().Data))
	}
	name := strings.Join(parts, ".")
	if expression.Kind != unstable.KeyValue {
		return nil, fmt.Errorf("a policy has no tables; remove the heading %.64q", name)
	} else if name == "policy" {
		return nil, errors.New("a policy can extend a profile, but not another policy")
	} else if flag := flags.Lookup(name); flag != nil {
		return flag, nil
	} else if near := nearest(name, flags); near != "" {
		return nil, fmt.Errorf("unknown key %.64q; did you mean %s?", name, near)
	}
	return nil, fmt.Errorf("unknown key %.64q; the keys are the flags of: contain help %s", name, flags.Name())
}

// Repeats reports whether a flag's values add up.
func Repeats(flag *pflag.Flag) bool {
	_, isSlice := flag.Value.(pflag.SliceValue)
	return isSlice || strings.Contains(flag.Usage, "repeated") || flag.Name == "waive"
}

func (r *reader) values(settings []Setting, flag *pflag.Flag, node *unstable.Node) ([]Setting, error) {
	placeholder, _ := pflag.UnquoteUsage(flag)
	nodes := []*unstable.Node{node}
	if node.Kind == unstable.Array {
		if !Repeats(flag) && placeholder != "LIST" {
			return nil, fmt.Errorf("%s takes one value, not a list", flag.Name)
		}
		nodes = nil
		for elements := node.Children(); elements.Next(); {
			nodes = append(nodes, elements.Node())
		}
	}
	first := len(settings)
	for _, node := range nodes {
		r.advance(int(node.Raw.Offset))
		value, wanted, err := r.value(flag, placeholder, node)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", flag.Name, err)
		case !wanted:
		case !Repeats(flag) && len(settings) > first:
			settings[first].Value += "," + value
		default:
			settings = append(settings, Setting{flag, value, r.line})
		}
	}
	return settings, nil
}

func (r *reader) value(flag *pflag.Flag, placeholder string, node *unstable.Node) (value string, wanted bool, err error) {
	isPath := slices.Contains([]string{"PATH", "FILE", "DIR"}, placeholder)
	isNumber := slices.Contains([]string{"N", "SIZE", "DURATION", "FD", "PID", "SIGNAL"}, placeholder) || strings.HasSuffix(placeholder, "PORT")
	switch text := string(node.Data); {
	case flag.Value.Type() == "bool" || flag.NoOptDefVal == "true":
		if node.Kind != unstable.Bool {
			return "", false, errors.New("want true or false, without quotes")
		}
		return text, true, nil
	case isPath:
		return r.path(flag, node)
	case node.Kind == unstable.String:
		return text, true, nil
	case isNumber && node.Kind == unstable.Integer:
		n, err := strconv.ParseInt(text, 0, 64)
		return strconv.FormatInt(n, 10), true, errors.Unwrap(err)
	case isNumber && node.Kind == unstable.Float:
		return strings.ReplaceAll(text, "_", ""), true, nil
	case isNumber:
		return "", false, errors.New("want a string or a number")
	}
	return "", false, errors.New("want a string in quotes")
}

// path reads "PATH", or {path = "PATH", optional = true} for one that is left out if it does not exist.
func (r *reader) path(flag *pflag.Flag, node *unstable.Node) (path string, wanted bool, err error) {
	malformed := errors.New(`want a path in quotes, or {path = "...", optional = true}`)
	optional := false
	if node.Kind == unstable.String {
		path = string(node.Data)
	}
	for fields := node.Children(); node.Kind == unstable.InlineTable && fields.Next(); {
		key, value := fields.Node().Key(), fields.Node().Value()
		switch key.Next(); {
		case !key.IsLast():
			return "", false, malformed
		case string(key.Node().Data) == "path" && value.Kind == unstable.String && path == "":
			path = string(value.Data)
		case string(key.Node().Data) == "optional" && value.Kind == unstable.Bool:
			optional = string(value.Data) == "true"
		default:
			return "", false, malformed
		}
	}
	if path == "" {
		return "", false, malformed
	}
	base := r.dir
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		if base, err = os.UserHomeDir(); err != nil {
			return "", false, err
		}
		path = strings.TrimLeft(path[1:], "/")
	case path[0] == '~':
		return "", false, fmt.Errorf("%q: only the caller's own home directory can be named, as ~/", path)
	case filepath.IsAbs(path):
		base = ""
	}
	isPattern := strings.Contains(flag.Usage, "glob") // which need not match anything
	if isPattern {
		base = glob.Quote(base)
	}
	if base != "" {
		path = strings.TrimSuffix(base, "/") + "/" + path // Join would drop a "..", which after a link leads elsewhere
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && !isPattern {
		if placeholder, _ := pflag.UnquoteUsage(flag); !optional && placeholder == "PATH" {
			return "", false, fmt.Errorf(`%q does not exist; to leave it out then, write {path = "...", optional = true}`, path)
		}
		return path, !optional, nil
	}
	return path, true, nil
}

// nearest returns the flag of which name seems to be a misspelling, or "".
func nearest(name string, flags *pflag.FlagSet) (best string) {
	name = strings.ToLower(strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-"))
	least := 3
	flags.VisitAll(func(flag *pflag.Flag) {
		// What is left between a common beginning and a common end is what was mistyped.
		a, b := name, flag.Name
		for a != "" && b != "" && a[0] == b[0] {
			a, b = a[1:], b[1:]
		}
		for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
			a, b = a[:len(a)-1], b[:len(b)-1]
		}
		if differ := max(len(a), len(b)); differ < least {
			best, least = flag.Name, differ
		}
	})
	return best
}
