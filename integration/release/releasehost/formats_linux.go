package main

import (
	"reflect"
	"time"

	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// formats returns each format twice: full, which shows every field and its type,
// and empty, which shows the fields that are never left out.
func formats() map[string]any {
	samples := map[string]any{}
	for name, empty := range map[string]any{
		"report": report.Report{}, "event": report.Event{}, "process": report.Process{},
		"sandbox": report.Sandbox{}, "workload": named.Workload{},
	} {
		full := reflect.New(reflect.TypeOf(empty))
		fill(full.Elem())
		samples["empty "+name], samples[name] = empty, full.Interface()
	}
	return samples
}

func fill(v reflect.Value) {
	switch kind := v.Kind(); {
	case !v.CanSet():
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Now()))
	case v.CanInt(), v.CanUint(), v.CanFloat():
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString("text")
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	}
}
