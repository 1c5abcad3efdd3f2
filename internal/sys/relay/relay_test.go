package relay

import (
	"errors"
	"io"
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
