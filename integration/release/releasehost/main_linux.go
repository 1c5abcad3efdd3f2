// Releasehost is built against the release and against today's code, so it may use only released API.
//
//	releasehost formats               prints a sample of each JSON format
//	releasehost SUPERVISOR CMD ARG... runs a command under that supervisor, and prints the error
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"reflect"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

func main() {
	if len(os.Args) > 2 {
		cmd := contain.Command(os.Args[2], os.Args[3:]...)
		cmd.Supervisor = os.Args[1]
		fmt.Println(cmd.Run())
	} else if err := json.NewEncoder(os.Stdout).Encode(formats()); err != nil {
		log.Fatal(err)
	}
}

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
