package resources

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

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
