package caplog

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

func TestSuspendedLinesCountWhatTheyMiss(t *testing.T) {
	for _, keepFile := range []bool{false, true} {
		w, dir := create(t, 800)
		r, seen := open(t, dir), int64(0)
		r.Missed = func(n int64) { seen += n }
		lines := r.Lines(true)
		lines.Suspend(func() (*os.Root, error) { return dir.OpenRoot(".") }, keepFile)
		written := 0
		for _, burst := range []int{3, 15, 500, 1} {
			for range burst {
				written++
				fmt.Fprintf(w, "%09d\n", written)
			}
			for line, err := lines.Next(false); line != nil || err != nil; line, err = lines.Next(false) {
				if seen += 10; err != nil || string(line.Text) != fmt.Sprintf("%09d", seen/10) {
					t.Fatalf("at byte %d: got %v, %v", seen, line, err)
				}
			}
		}
		if seen != int64(10*written) {
			t.Errorf("%d bytes were read or missed, of %d", seen, 10*written)
		}
	}
}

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
