package registry

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/contain/contain/report"
)

func microseconds(n int) *report.Duration {
	return &report.Duration{Duration: time.Duration(n) * time.Microsecond}
}

// The samples are what version 1 stored, and are never to be changed. Between
// them they set every field of a Record that the first release had.
func TestVersion1OpensWhole(t *testing.T) {
	const boot = "5b1e7c0a-93d4-4f26-8a57-c2e40d6f19b3"
	at := func(text string) time.Time { return must(time.Parse(time.RFC3339Nano, text)) }
	sleeper := func(pid, parent int) report.Process {
		return report.Process{
			PID: pid, Name: "sleep", Parent: parent, State: report.Sleeping, CPU: microseconds(0), WaitChannel: "hrtimer_nanosleep",
		}
	}
	none := []report.Process{}
	for sample, want := range map[string]Record{
		"record-v1.json": {
			Version: 1, Command: []string{"sh", "-c", "sleep 20 & exec sleep 20"}, Boot: boot,
			Started: at("2026-12-25T09:45:22.791920946Z"), Ended: at("2026-12-25T09:45:23.101474585Z"),
			Backend: report.Cgroup, PID: 3769, Birth: 572913, Cgroup: "/sys/fs/cgroup/runner.service/contain-cd4d4f3ab018d3cd",
			FailLeftovers: true,
			Report: &report.Report{
				Version: 1, Backend: report.Cgroup, Reason: report.Timeout, Signal: new("SIGTERM"), Wall: microseconds(308054),
				Usage:     report.Usage{CPUUser: microseconds(5109), CPUSystem: microseconds(0), IORead: new(uint64), IOWrite: new(uint64)},
				Leftovers: []report.Process{sleeper(3770, 3769)}, LeftoverCount: 1, Survivors: none,
				Tree: []report.Process{sleeper(3769, 3761), sleeper(3770, 3769)}, TreeCount: 2,
				Guarantees: report.Guarantees{EscapeesHeld: true, EndsWithHost: true},
			},
		},
		"record-v1-pgroup.json": {
			Version: 1, Command: []string{"sh", "-c", "head -c 200000 /dev/zero; exit 3"}, Boot: boot,
			Started: at("2026-12-25T09:48:06.416255728Z"), Ended: at("2026-12-25T09:48:06.426526251Z"),
			Backend: report.Pgroup, PID: 25257, Birth: 589276, Mark: "761b7ddb08c8b8ca",
			LogLost: 97600,
			Report: &report.Report{
				Version: 1, Backend: report.Pgroup, Reason: report.Exit, ExitCode: new(3), Wall: microseconds(9512),
				Usage:     report.Usage{CPUUser: microseconds(2205), CPUSystem: microseconds(0)},
				Leftovers: none, Survivors: none, Tree: none,
				Guarantees: report.Guarantees{EndsWithHost: true},
			},
		},
	} {
		t.Run(sample, func(t *testing.T) {
			const dir = "0123456789ab.web" // the layout is part of the format
			r, stored := newRegistry(t), must(os.ReadFile("testdata/"+sample))
			if err := errors.Join(r.root.Mkdir(dir, 0o700), r.root.WriteFile(dir+"/record", stored, 0o600)); err != nil {
				t.Fatal(err)
			}
			if got := must(must(r.Find("web")).Record()); !reflect.DeepEqual(got, want) {
				t.Errorf("got  %s\nwant %s", must(json.Marshal(got)), must(json.Marshal(want)))
			}
			// A field that is null or false in a sample would pass above under any name.
			decoder := json.NewDecoder(bytes.NewReader(stored))
			decoder.DisallowUnknownFields()
			if err := decoder.Decode(new(Record)); err != nil {
				t.Error(err)
			}
		})
	}
}
