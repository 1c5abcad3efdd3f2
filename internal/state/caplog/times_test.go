package caplog

import (
	"os"
	"slices"
	"testing"
	"time"
)

func TestStoredTimesStillOpen(t *testing.T) {
	dir, err := os.OpenRoot("testdata/times-v1")
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	r, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	lines := r.Lines(false)
	defer lines.Close()
	var got []string
	for line, err := lines.Next(true); line != nil && err == nil; line, err = lines.Next(true) {
		got = append(got, line.Time.UTC().Format(time.TimeOnly)+" "+string(line.Text))
	}
	// The first file has no times, as the first release left it.
	if want := []string{"00:00:00 old", "00:00:01 one", "00:00:01 two in halves", "00:00:02 no end"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
