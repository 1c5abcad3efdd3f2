package lease

import (
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add new fields to testdata/fields-v1.txt")

// Field names are the wire format, also those of types from other packages.
func TestNoFieldIsRenamedOrRetyped(t *testing.T) {
	const name = "testdata/fields-v1.txt"
	current := map[string]bool{}
	collect(reflect.TypeFor[Request](), current)
	collect(reflect.TypeFor[Notice](), current)
	data, _ := os.ReadFile(name)
	known := slices.Collect(strings.Lines(string(data)))
	for _, field := range known {
		if !current[field] {
			t.Errorf("version 1 has the field %s", field)
		}
		delete(current, field)
	}
	for field := range current {
		if known = append(known, field); !*update {
			t.Errorf("run this test with -update to record the new field %s", field)
		}
	}
	if *update {
		slices.Sort(known)
		os.WriteFile(name, []byte(strings.Join(known, "")), 0o644)
	}
}

// collect returns the shape of a type, and notes the fields of this module's structs in it.
func collect(t reflect.Type, fields map[string]bool) (shape string) {
	switch kind := t.Kind(); {
	case t == fileType:
		return "file"
	case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Array:
		return kind.String() + " of " + collect(t.Elem(), fields)
	case kind != reflect.Struct:
		return kind.String()
	case t.PkgPath() != "syscall":
		for field := range t.Fields() {
			if field.IsExported() {
				fields[t.String()+"."+field.Name+": "+collect(field.Type, fields)+"\n"] = true
			}
		}
	}
	return t.String()
}
