package relay

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/iotest"
	"time"
)

// closeWatcher is the input of a workload that exits the moment it is closed.
type closeWatcher struct {
	io.Writer
	closing func()
}

func (w closeWatcher) Close() error {
	w.closing()
	return nil
}

func TestReadErrorIsKnownBeforeTheWorkloadSeesTheEnd(t *testing.T) {
	inputs, known := make(chan *Input, 1), make(chan bool)
	inputs <- Feed(closeWatcher{io.Discard, func() { known <- len((<-inputs).result) == 1 }}, iotest.ErrReader(errors.New("broken")))
	if !<-known {
		t.Error("the input was closed first")
	}
}

func TestOnlyAReaderIsGivenUpOnQuickly(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	reader, pipe, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	defer pipe.Close()
	if forFile, forPipe := Patience(file, time.Second), Patience(pipe, time.Second); forFile != diskPatience || forPipe != time.Second {
		t.Errorf("a file gets %v, and a pipe %v", forFile, forPipe)
	}
}

// A busy stream is spliced where it can be, which must not show.
func TestBusyStreamArrivesWholeAndInOrder(t *testing.T) {
	want := make([]byte, 16<<20)
	rand.NewChaCha8([32]byte{}).Read(want)
	from, workload, err := Pipe()
	reader, to, pipeErr := os.Pipe()
	if err != nil || pipeErr != nil {
		t.Fatal(err, pipeErr)
	}
	defer reader.Close()
	output := Copy(to, from, new(Meter), func(error) { to.Close() })
	go func() {
		defer workload.Close()
		sizes := rand.New(rand.NewPCG(1, 1))
		for rest := want; len(rest) > 0; {
			n, err := workload.Write(rest[:min(len(rest), 1<<sizes.IntN(19))])
			if rest = rest[n:]; err != nil {
				return
			}
		}
	}()
	got, err := io.ReadAll(reader)
	<-output.Done()
	if err != nil || output.Err() != nil || !bytes.Equal(got, want) {
		t.Errorf("got %d bytes of %d, the same: %t; %v, %v", len(got), len(want), bytes.Equal(got, want), err, output.Err())
	}
}
