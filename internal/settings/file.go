package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/contain/contain/internal/sys/glob"
)

const (
	maxFileSize = 1 << 20
	// maxKeys bounds the decoder's time, which grows with the square of their number.
	maxKeys = 2000
)

// A document is a file of TOML whose keys are the names of settings.
type document struct {
	name string // for messages
	dir  string // from which its relative paths start
	kind string // what messages call such a file
	text []byte
	keys map[string]any
}

// readPolicy returns the values in a policy file.
func readPolicy(name string, use Use) ([]Value, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	dir, err := filepath.Abs(filepath.Dir(name))
	if err != nil {
		return nil, err
	}
	return parsePolicy(&document{name: name, dir: dir, text: text}, use)
}

func parsePolicy(d *document, use Use) (values []Value, err error) {
	d.kind = "a policy"
	if err := d.decode(); err != nil {
		return nil, err
	} else if len(d.keys) == 0 { // as a failed redirection leaves it
		return nil, fmt.Errorf("%s:1: the policy is empty; for the plain sandbox, write sandbox = true", d.name)
	}
	table := For(use)
	for _, key := range slices.Sorted(maps.Keys(d.keys)) {
		place := d.place(key)
		s, err := findKey(table, key, d.keys[key])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place(), err)
		}
		texts, err := d.texts(s, d.keys[key])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", place(), err)
		}
		for _, text := range texts {
			values = append(values, Value{s, text, place})
		}
	}
	return values, nil
}

func (d *document) decode() error {
	if bytes.HasPrefix(d.text, []byte("\xff\xfe")) || bytes.HasPrefix(d.text, []byte("\xfe\xff")) {
		return fmt.Errorf("%s:1: this is UTF-16, and TOML must be saved as UTF-8", d.name)
	} else if len(d.text) > maxFileSize {
		return fmt.Errorf("%s: %s cannot be larger than 1 MiB", d.name, d.kind)
	}
	d.text = bytes.TrimPrefix(d.text, []byte("\ufeff"))
	keys := bytes.Count(d.text, []byte("="))
	for line := range bytes.Lines(d.text) {
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte("[")) {
			keys++
		}
	}
	if keys > maxKeys {
		return fmt.Errorf("%s: %s cannot have more than %d equals signs and headings", d.name, d.kind, maxKeys)
	}
	err := toml.Unmarshal(d.text, &d.keys)
	line, key := 1, toml.Key(nil)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ = syntax.Position()
		key = syntax.Key()
	}
	switch {
	case err == nil:
		return nil
	case len(key) == 1 && strings.HasSuffix(err.Error(), "already defined"):
		return fmt.Errorf("%s:%d: %.64s is set twice", d.name, line, key[0])
	default:
		return fmt.Errorf("%s:%d: this is not TOML: %s", d.name, line, strings.TrimPrefix(err.Error(), "toml: "))
	}
}

// place returns a function that says where a key stands, which takes another reading of the file.
func (d *document) place(key ...string) func() string {
	return func() string { return d.name + ":" + strconv.Itoa(d.line(key)) }
}

// line finds a key, or else the table that holds it. The decoder tells where one stands
// only if it has no place for it, so it is given places for the tables above and no more.
func (d *document) line(key []string) int {
	places := []any{&struct{}{}, &struct{ Services, Tasks struct{} }{}, &struct{ Services, Tasks map[string]struct{} }{}}
	for ; len(key) > 0; key = key[:len(key)-1] {
		err := toml.NewDecoder(bytes.NewReader(d.text)).DisallowUnknownFields().Decode(places[len(key)-1])
		if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
			for _, e := range unknown.Errors {
				if line, _ := e.Position(); len(e.Key()) >= len(key) && slices.Equal(e.Key()[:len(key)], key) {
					return line
				}
			}
		}
	}
	return 1
}

func findKey(table []*Setting, key string, value any) (*Setting, error) {
	s := Find(table, key)
	_, isTable := value.(map[string]any)
	switch {
	case isTable && (s == nil || !s.Kind.IsPath()):
		return nil, fmt.Errorf("a policy has no tables; remove the heading %.64q", key)
	case key == "policy":
		return nil, errors.New("a policy can extend a profile, but not another policy")
	case s != nil:
		return s, nil
	case Find(Table(), key) != nil:
		return nil, fmt.Errorf("%s cannot be honoured here; it is a flag of another command", key)
	}
	return nil, unknownKey(key, table)
}

// unknownKey suggests a setting of the table, or one of the other keys.
func unknownKey(key string, table []*Setting, others ...string) error {
	for _, s := range table {
		others = append(others, s.Name)
	}
	if near := Nearest(strings.ReplaceAll(strings.TrimLeft(key, "-"), "_", "-"), others); near != "" {
		return fmt.Errorf("unknown key %.64q; did you mean %s?", key, near)
	}
	return fmt.Errorf("unknown key %.64q; the keys are the command's flags, which contain help lists", key)
}

// texts spells a key's value as flags would.
func (d *document) texts(s *Setting, value any) (texts []string, err error) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	} else if !s.Repeats && s.Kind != Words {
		return nil, fmt.Errorf("%s takes one value, not a list", s.Name)
	}
	for _, value := range list {
		var text string
		wanted := true
		if s.Kind.IsPath() {
			text, wanted, err = d.path(s.Kind, value)
		} else {
			text, err = spell(s.Kind, value)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		} else if wanted {
			texts = append(texts, text)
		}
	}
	if !s.Repeats && len(texts) > 1 {
		texts = []string{strings.Join(texts, ",")}
	}
	return texts, nil
}

func spell(kind Kind, value any) (string, error) {
	switch value := value.(type) {
	case bool:
		if kind == Switch {
			return strconv.FormatBool(value), nil
		}
	case string:
		if kind != Switch {
			return value, nil
		}
	case int64:
		if kind == Number {
			return strconv.FormatInt(value, 10), nil
		}
	case float64:
		if kind == Number {
			return strconv.FormatFloat(value, 'f', -1, 64), nil
		}
	}
	switch kind {
	case Switch:
		return "", errors.New("want true or false, without quotes")
	case Number:
		return "", errors.New("want a string or a number")
	default:
		return "", errors.New("want a string in quotes")
	}
}

// path reads "PATH", or {path = "PATH", optional = true} for one that is left out if it does not exist.
func (d *document) path(kind Kind, value any) (path string, wanted bool, err error) {
	path, _ = value.(string)
	optional := false
	if fields, ok := value.(map[string]any); ok {
		path, _ = fields["path"].(string)
		if optional, ok = fields["optional"].(bool); len(fields) > 2 || (len(fields) == 2 && !ok) {
			path = ""
		}
	}
	base := d.dir
	switch {
	case path == "":
		return "", false, errors.New(`want a path in quotes, or {path = "...", optional = true}`)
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
	if kind == Pattern {
		base = glob.Quote(base)
	}
	if base != "" {
		path = strings.TrimSuffix(base, "/") + "/" + path // Join would drop a "..", which after a link leads elsewhere
	}
	_, err = os.Stat(path)
	switch missing := errors.Is(err, fs.ErrNotExist) && kind != Pattern; {
	case missing && !optional && kind == Existing:
		return "", false, fmt.Errorf(`%q does not exist; to leave it out then, write {path = "...", optional = true}`, path)
	default:
		return path, !missing || !optional, nil
	}
}

// Nearest returns the one of names that name is likely to be a slip for, or "".
func Nearest(name string, names []string) (nearest string) {
	least := min(len(name)/3, 2) + 1
	for _, known := range names {
		if len(name) > len(known)+least {
			continue
		}
		if d := slips(strings.ToLower(name), known); d < least {
			nearest, least = known, d
		}
	}
	return nearest
}

// slips counts the letters that must be added, dropped, changed or swapped with a neighbour to turn a into b.
func slips(a, b string) int {
	var before, last []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = last[j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				row[j] = 1 + min(before[j-2], last[j], row[j-1])
			default:
				row[j] = 1 + min(last[j-1], last[j], row[j-1])
			}
		}
		before, last = last, row
	}
	return last[len(b)]
}
