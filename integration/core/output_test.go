package core_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestCleanRunSaysNothing(t *testing.T) {
	r := prepare(t, "", "say out warn err exit 3").start()
	r.expect(3, report.Exit)
	r.expectStderr("err\n")
	if r.stdout.String() != "out\n" {
		t.Errorf("stdout is %q", &r.stdout)
	}
}

func TestLeftoversFail(t *testing.T) {
	for script, status := range map[string]int{"exit 0": 123, "exit 9": 9} {
		r := prepare(t, "--leftovers fail --linger 0 --grace 0 --quiet", "detached [ publish leak hang ] await exit "+script).start()
		r.await("leak")
		r.Tell("exit")
		if result := r.expect(status, report.Exit); result.LeftoverCount != 1 {
			t.Errorf("the leftovers are %+v", result.Leftovers)
		}
		r.AssertGone()
		r.expectStderr("")
	}
}

func readEvents(t *testing.T, name string) (events []report.Event, kinds []report.EventKind) {
	t.Helper()
	file, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		var event report.Event
		if err := json.Unmarshal(lines.Bytes(), &event); err != nil || event.Version != 1 || event.Time.IsZero() {
			t.Fatalf("%s: %v", lines.Bytes(), err)
		}
		events, kinds = append(events, event), append(kinds, event.Kind)
	}
	return events, kinds
}

func TestEventsAreWrittenAsTheyHappenAndOutliveTheHost(t *testing.T) {
	log := testbed.Dir(t) + "/events"
	r := prepare(t, "--grace 0 --events "+log, "publish leader hang").start()
	leader := r.await("leader")
	testbed.Await(t, "the first event", func() bool { data, _ := os.ReadFile(log); return len(data) > 0 })
	if events, _ := readEvents(t, log); len(events) != 1 || events[0].Kind != report.EventStarted || events[0].PID != leader.PID {
		t.Fatalf("while it runs: %+v", events)
	}
	r.host.Kill()
	testbed.Await(t, "the last event", func() bool { data, _ := os.ReadFile(log); return bytes.HasSuffix(data, []byte("}}\n")) })
	events, kinds := readEvents(t, log)
	if !slices.Equal(kinds, []report.EventKind{report.EventStarted, report.EventKilled, report.EventFinished}) || events[2].Report.Reason != report.LeaseLost {
		t.Errorf("got %+v", events)
	}
	r.cmd.Wait()
}
