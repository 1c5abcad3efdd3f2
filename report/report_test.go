package report_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/report"
)

// The files in testdata were written by the first release. They must always open
// whole: every value in them is read, and written back the same.
func TestStoredFilesOpenWhole(t *testing.T) {
	checkWhole[report.Report](t, "testdata/report-v1.json")
	checkWhole[report.Event](t, "testdata/events-v1.jsonl")
}

func checkWhole[T any](t *testing.T, name string) {
	data, err := os.ReadFile(name)
	if err != nil || len(data) == 0 {
		t.Fatal(name, err)
	}
	for line := range bytes.Lines(data) {
		var value T
		var stored, rewritten any
		if err := errors.Join(json.Unmarshal(line, &value), json.Unmarshal(line, &stored)); err != nil {
			t.Fatal(err)
		}
		again, _ := json.Marshal(value)
		json.Unmarshal(again, &rewritten)
		if !holds(rewritten, stored) {
			t.Errorf("stored:\n%s\nwritten back:\n%s", line, again)
		}
	}
}

// holds is equality, except that objects in whole may have gained fields.
func holds(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		object, _ := whole.(map[string]any)
		for key, value := range part {
			if other, ok := object[key]; !ok || !holds(other, value) {
				return false
			}
		}
		return true
	case []any:
		list, ok := whole.([]any)
		return ok && slices.EqualFunc(list, part, holds)
	default:
		return reflect.DeepEqual(whole, part)
	}
}

func TestProcessesFitALine(t *testing.T) {
	listed := []report.Process{{PID: 1, Name: "a\n", Ports: []int{80}}, {PID: 2, Name: "b", Ports: []int{1, 2, 3, 4, 5}}, {PID: 3}, {PID: 4}, {PID: 5}}
	want := `a\n (pid 1, port 80), b (pid 2, ports 1, 2, 3, 4 and 1 more), a process with no visible name (pid 3), a process with no visible name (pid 4) and 96 more`
	if got := printable.List(listed, 100); got != want {
		t.Errorf("got %s", got)
	}
}
