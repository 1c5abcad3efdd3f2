package wire

import (
	"flag"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add the new fields to testdata/fields-v1.txt, as is due at each release")

// Field names are the wire format, also those of types from other packages.
func TestNoFieldIsRenamedOrRetyped(t *testing.T) {
	const name = "testdata/fields-v1.txt"
	current := map[string]bool{}
	collect("Request", reflect.TypeFor[Request](), current)
	collect("Notice", reflect.TypeFor[Notice](), current)
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	for field := range strings.Lines(string(data)) {
		if !current[field] {
			t.Errorf("a release has the field %s", field)
		}
		delete(current, field)
	}
	if *update {
		os.WriteFile(name, append(data, strings.Join(slices.Sorted(maps.Keys(current)), "")...), 0o644)
	}
}

// collect notes the shape of each field under the path that leads to it. Types have
// no name on the wire.
func collect(path string, t reflect.Type, fields map[string]bool) {
	shape := ""
	for t != fileType && (t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Array) {
		shape, t = shape+t.Kind().String()+" of ", t.Elem()
	}
	switch {
	case t == fileType:
		shape += "file"
	case t.Kind() == reflect.Struct && t.PkgPath() == "syscall":
		shape += t.String()
	case t.Kind() == reflect.Struct:
		shape += "struct"
		for field := range t.Fields() {
			if field.IsExported() {
				collect(path+"."+field.Name, field.Type, fields)
			}
		}
	default:
		shape += t.Kind().String()
	}
	fields[path+": "+shape+"\n"] = true
}
