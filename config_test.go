package contain

import (
	"reflect"
	"slices"
	"testing"

	"github.com/contain/contain/internal/config"
)

// A setting that config or commandFor leaves out would be lost by a restart, in silence.
func TestEveryStoredSettingSurvivesARestart(t *testing.T) {
	elsewhere := []string{"From", "User", "Variables"} // which RestartCommand restores itself
	never := []string{"Adopt", "Job"}                  // of a workload that cannot be restarted
	var stored config.Config
	fill(reflect.ValueOf(&stored).Elem())
	restored, _ := commandFor(&stored).config() // the directory does not exist
	for field, want := range reflect.ValueOf(stored).Fields() {
		if field.Tag.Get("json") == "-" || slices.Contains(elsewhere, field.Name) || slices.Contains(never, field.Name) {
			continue
		}
		if got := reflect.ValueOf(*restored).FieldByIndex(field.Index); !reflect.DeepEqual(got.Interface(), want.Interface()) {
			t.Errorf("%s was %+v, and became %+v", field.Name, want, got)
		}
	}
}

// fill gives v, and all that it holds, a value other than zero.
func fill(v reflect.Value) {
	switch kind := v.Kind(); {
	case !v.CanSet():
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString("/absent")
	case v.CanInt():
		v.SetInt(1)
	case v.CanUint():
		v.SetUint(1)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	}
}
