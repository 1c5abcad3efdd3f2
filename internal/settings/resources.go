package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readResources is [parseResources] for a file or a pipe of at most 1 MiB.
func readResources(name string) (*specs.LinuxResources, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: larger than 1 MiB", name)
	}
	resources, err := parseResources(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return resources, nil
}

// parseResources reads a LinuxResources object, or the one in a container's config.json,
// from UTF-8 or UTF-16. Within that object, a key that is unknown or repeated is an error.
func parseResources(data []byte) (*specs.LinuxResources, error) {
	data, err := toUTF8(data)
	if err != nil {
		return nil, err
	}
	object, at, err := locate(data)
	if err != nil {
		return nil, err
	}
	tokens := json.NewDecoder(bytes.NewReader(object))
	tokens.UseNumber()
	if err := checkKeys(tokens, reflect.TypeFor[specs.LinuxResources](), at); err != nil {
		return nil, err
	}
	var resources specs.LinuxResources
	err = json.Unmarshal(object, &resources)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("%s must be %s, not %s", join(at, wrong.Field), describe(wrong.Type), wrong.Value)
	} else if err != nil {
		return nil, err
	}
	return &resources, nil
}

func toUTF8(data []byte) ([]byte, error) {
	// JSON begins with ASCII, so a zero byte shows UTF-16 that has no byte order mark.
	encoding := unicode.UTF8
	if len(data) > 1 && data[0] == 0 {
		encoding = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	} else if len(data) > 1 && data[1] == 0 {
		encoding = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(encoding.NewDecoder()), data)
	return data, err
}

// locate finds the resources in a document, and the path that leads to them.
func locate(document []byte) (object []byte, at string, err error) {
	if len(bytes.TrimSpace(document)) == 0 {
		return nil, "", errors.New("the file is empty")
	}
	var top map[string]json.RawMessage
	err = json.Unmarshal(document, &top)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(document[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, "", fmt.Errorf("line %d: not valid JSON: %w", line, err)
	}
	if err != nil || top == nil {
		return nil, "", errors.New(`not a JSON object such as {"memory": {"limit": 536870912}}`)
	}
	if top["ociVersion"] == nil && top["linux"] == nil {
		return document, "", nil
	}
	for _, key := range slices.Sorted(maps.Keys(top)) {
		if _, err := memberType(reflect.TypeFor[specs.LinuxResources](), "", key); err == nil {
			return nil, "", fmt.Errorf("key %q is outside linux.resources, where it would have no effect", key)
		}
	}
	var linux map[string]json.RawMessage
	if json.Unmarshal(top["linux"], &linux) != nil || !bytes.HasPrefix(linux["resources"], []byte("{")) {
		return nil, "", errors.New("this config.json has no linux.resources object")
	}
	return linux["resources"], "linux.resources", nil
}

// describe says what JSON a Go type accepts.
func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Int64:
		return "a whole number that fits 64 bits, without unit or quotes"
	case reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return fmt.Sprintf("a whole number from 0 that fits %d bits, without unit or quotes", t.Bits())
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Slice:
		return "an array"
	default:
		return "an object"
	}
}

// checkKeys reads one JSON value and refuses any key that t lacks or that comes twice.
// encoding/json would overlook a repeat or a wrong case, and not say where a key is.
// A value of the wrong type is left for it to report.
func checkKeys(in *json.Decoder, t reflect.Type, at string) error {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}

	token, err := in.Token()
	switch {
	case err != nil:
		return err
	case token == json.Delim('{') && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map):
		err = checkMembers(in, t, at)
	case token == json.Delim('[') && t.Kind() == reflect.Slice:
		for i := 0; err == nil && in.More(); i++ {
			err = checkKeys(in, t.Elem(), fmt.Sprintf("%s[%d]", at, i))
		}
	case token == json.Delim('{') || token == json.Delim('['):
		return fmt.Errorf("%q must be %s", at, describe(t))
	default:
		return nil
	}
	if err == nil {
		_, err = in.Token() // the closing bracket
	}
	return err
}

func checkMembers(in *json.Decoder, t reflect.Type, at string) error {
	seen := map[string]bool{}
	for in.More() {
		token, err := in.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if seen[key] {
			return fmt.Errorf("key %q is given twice", join(at, key))
		}
		seen[key] = true
		member, err := memberType(t, at, key)
		if err != nil {
			return err
		}
		if err := checkKeys(in, member, join(at, key)); err != nil {
			return err
		}
	}
	return nil
}

func memberType(t reflect.Type, at, key string) (reflect.Type, error) {
	if t.Kind() == reflect.Map {
		return t.Elem(), nil
	}
	known := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			known[name] = field.Type
		}
	}
	if member, ok := known[key]; ok {
		return member, nil
	}
	return nil, fmt.Errorf("unknown key %q; the keys there are %s", join(at, key), strings.Join(slices.Sorted(maps.Keys(known)), ", "))
}

func join(at, key string) string {
	if at == "" {
		return key
	}
	return at + "." + key
}
