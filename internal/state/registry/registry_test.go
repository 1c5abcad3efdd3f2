package registry

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRegistry(t *testing.T) *Registry {
	dir := t.TempDir()
	if runtime.GOOS != "linux" && runtime.GOOS != "windows" { // a socket's whole path must be short
		dir = must(os.MkdirTemp("/tmp", "contain"))
		t.Cleanup(func() { os.RemoveAll(dir) })
	}
	r := must(Create(filepath.Join(dir, "state")))
	t.Cleanup(func() { r.Close() })
	return r
}

func running() Record { return Record{Command: []string{"sleep", "9"}, Started: time.Now()} }

func ended() Record {
	record := running()
	record.Ended, record.Report = time.Now(), &report.Report{Reason: report.Timeout}
	return record
}

func TestNames(t *testing.T) {
	for _, name := range []string{"web", "A", "_x", "db-1.2", "7", strings.Repeat("n", 64)} {
		if err := CheckName(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"", ".", "..", "../x", "a/b", `a\b`, "-f", ".x", "x.", "a b", "a\n", "é", "\x1b[2J", strings.Repeat("n", 65)} {
		if CheckName(name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestOneOfRacingClaimsWins(t *testing.T) {
	r := newRegistry(t)
	for round := range 3 { // the later rounds also race to replace an ended workload
		claims := make(chan *Claim, 20)
		var racers sync.WaitGroup
		for range cap(claims) {
			racers.Go(func() {
				if c, err := r.Entry("web", NewID()).Claim(running(), "", false); err == nil {
					claims <- c
				} else if !errors.Is(err, ErrNameInUse) {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		close(claims)
		if entries := must(r.Entries()); len(claims) != 1 || len(entries) != 1 {
			t.Errorf("round %d: %d winners, %d entries", round, len(claims), len(entries))
		}
		for c := range claims {
			c.Finish(ended())
		}
	}
}

func TestLifeOfAnEntry(t *testing.T) {
	r := newRegistry(t)
	if _, err := r.Find("web"); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("before the claim: %v", err)
	}
	c := must(r.Entry("web", NewID()).Claim(running(), "", false))
	go c.Serve(func(req Request) (Response, error) {
		switch req.Op {
		case Pause:
			return Response{}, fmt.Errorf("no freezer: %w", errors.ErrUnsupported)
		case Stop:
			go c.Finish(ended())
		}
		return Response{Snapshot: &Snapshot{Phase: Running}}, nil
	}, 8)
	entry := must(r.Find("web"))
	if !entry.Live() || must(entry.Remove()) {
		t.Fatal("a claimed entry is not live, or was removed")
	}
	if got := must(entry.Call(testbed.Context(t), Inspect)); got.Snapshot.Phase != Running {
		t.Errorf("inspect: %+v", got)
	}
	for _, op := range []Op{Pause, "from-the-future"} {
		if _, err := entry.Call(testbed.Context(t), op); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s: %v", op, err)
		}
	}
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := entry.Call(brief, Wait); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("abandoned wait: %v", err)
	}
	if got := must(entry.Call(testbed.Context(t), Stop)); got.Final.Report.Reason != report.Timeout || entry.Live() {
		t.Errorf("stop: %+v, live %v", got, entry.Live())
	}
	if _, err := entry.Call(testbed.Context(t), Stop); !errors.Is(err, ErrGone) {
		t.Errorf("second stop: %v", err)
	}
	if record := must(entry.Record()); record.Report == nil || record.Rebooted() {
		t.Errorf("last record: %+v", record)
	}
	if !must(entry.Remove()) || len(must(r.Entries())) != 0 {
		t.Error("an ended entry was not removed")
	}
}

func TestDamagedRecordKeepsItsName(t *testing.T) {
	r := newRegistry(t)
	c := must(r.Entry("web", NewID()).Claim(running(), "", false))
	defer c.Finish(ended())
	for content, want := range map[string]string{
		"": "damaged", "{": "damaged", "null": "damaged", `{"version":1}`: "damaged",
		`{"version":2,"command":7}`: "newer version",
	} {
		os.WriteFile(filepath.Join(c.Dir().Name(), recordFile), []byte(content), 0o600)
		if _, err := must(r.Find("web")).Record(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
		if _, err := r.Entry("web", NewID()).Claim(running(), "", false); !errors.Is(err, ErrNameInUse) {
			t.Errorf("%q: second claim: %v", content, err)
		}
	}
}

func FuzzParseRecord(f *testing.F) {
	f.Add([]byte(`{"version":1,"command":["a"],"started":"2026-01-02T03:04:05Z","report":{"wall_ms":1.5}}`))
	f.Add([]byte(`{"version":9}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if record, err := parseRecord(data); err == nil && (record.Version != version || record.Started.IsZero()) {
			t.Errorf("accepted %+v", record)
		}
	})
}
