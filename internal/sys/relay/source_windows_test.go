package relay

import (
	"bytes"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// The writing end stays open throughout, as if a stranger held it.
func TestDrainInterruptsAPipeAndLosesNothing(t *testing.T) {
	for round := range 200 {
		r, w, err := Pipe()
		if err != nil {
			t.Fatal(err)
		}
		var got bytes.Buffer
		output := Copy(&got, r, &Meter{}, nil)
		want := bytes.Repeat([]byte("x"), round*round*5)
		w.Write(nil) // which is not the end
		w.Write(want[:len(want)/2])
		if round%2 == 0 {
			testbed.Receive(t, "the pause", output.Pause())
			output.Resume()
		}
		w.Write(want[len(want)/2:])
		output.Drain()
		testbed.Receive(t, "the relay", output.Done())
		w.Close()
		if got.Len() != len(want) || output.Err() != nil {
			t.Fatalf("%d of %d bytes arrived: %v", got.Len(), len(want), output.Err())
		}
	}
}
