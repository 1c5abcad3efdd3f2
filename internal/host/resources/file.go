package resources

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

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 1 << 20

// ReadFile is [Parse] for a file or a pipe of at most 1 MiB.
func ReadFile(name string) (*specs.LinuxResources, error) {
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
	resources, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return resources, nil
}

// Parse reads a LinuxResources object, or the one in a container's config.json,
// from UTF-8 or UTF-16. Within that object, a key that is unknown or repeated is an error.
func Parse(data []byte) (*specs.LinuxResources, error) {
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
