package contain

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/relay"
	"github.com/contain/contain/internal/terminal"
)

// streams connects a workload's standard streams to the Cmd's. A file is handed
// over as it is, unless something needs to see what passes.
type streams struct {
	// tap, if set before planStreams, returns a writer that is to see one stream of output.
	tap func() io.Writer

	activity idle.Meter
	pty      *terminal.PTY
	input    *relay.Input
	outputs  []*output
}

// An output is a relayed stream.
type output struct {
	*relay.Output // nil until the workload has started
	source        *os.File
	to            io.Writer     // what the relay writes to
	file          *os.File      // our copy of the caller's writer, if that is a file
	prompt        bool          // the caller's writer cannot block
	patience      time.Duration // for its last write, once the caller is in a hurry
}

func (o *output) finished() bool {
	select {
	case <-o.Done():
		return true
	default:
		return false
	}
}

func (r *run) planStreams() error {
	c := r.cmd
	files := make([]*os.File, 3)
	if err := r.planTerminal(files); err != nil {
		return err
	}
	var err error
	if files[0] == nil {
		if files[0], err = r.planInput(); err != nil {
			return err
		}
	}
	if files[1] == nil {
		if files[1], err = r.planOutput(c.Stdout); err != nil {
			return err
		}
	}
	// One destination gets one pipe, which keeps the order of what is written.
	if files[2] == nil && sameWriter(c.Stdout, c.Stderr, r.watchesOutput()) {
		files[2] = files[1]
	} else if files[2] == nil {
		if files[2], err = r.planOutput(c.Stderr); err != nil {
			return err
		}
	}
	r.start.Files = slices.Concat(files, c.ExtraFiles)
	r.whenStarted = append(r.whenStarted, r.startRelays)
	return nil
}

func (r *run) watchesOutput() bool { return r.idle.Output || r.streams.tap != nil }

// lend closes file once the supervisor has had it.
func (r *run) lend(file *os.File, err error) (*os.File, error) {
	r.afterLaunch = append(r.afterLaunch, func() { file.Close() })
	return file, err
}

func (r *run) planInput() (*os.File, error) {
	switch from := r.cmd.Stdin.(type) {
	case nil:
		return r.lend(os.Open(os.DevNull))
	case *os.File:
		return from, nil
	default:
		theirs, ours, err := os.Pipe()
		r.whenStarted = append(r.whenStarted, func() { r.streams.input = relay.Feed(ours, from) })
		r.cleanups = append(r.cleanups, func() { ours.Close() })
		return r.lend(theirs, err)
	}
}

func (r *run) planOutput(to io.Writer) (*os.File, error) {
	if file, ok := to.(*os.File); ok && !r.watchesOutput() {
		return file, nil
	}
	if to == nil && !r.watchesOutput() {
		return r.lend(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	}
	ours, theirs, err := relay.Pipe()
	if err == nil {
		err = r.streams.add(to, ours)
	}
	return r.lend(theirs, err)
}

// add plans a relay, and owns source.
func (s *streams) add(to io.Writer, source *os.File) (err error) {
	o := &output{source: source, to: to, patience: deliveryPatience}
	s.outputs = append(s.outputs, o)
	switch to := to.(type) {
	case nil:
		o.to, o.prompt = io.Discard, true
	case *os.File:
		o.file, err = relay.Duplicate(to)
		o.to, o.patience = o.file, relay.Patience(to, deliveryPatience)
	case *bytes.Buffer, *strings.Builder, *Capture:
		o.prompt = true
	default:
		o.prompt = to == io.Discard
	}
	if s.tap != nil {
		o.to = io.MultiWriter(s.tap(), o.to)
	}
	return err
}

// sameWriter reports whether a and b are one writer or, if byFile, one file.
func sameWriter(a, b io.Writer, byFile bool) bool {
	defer func() { _ = recover() }() // writers of some types cannot be compared
	if a == b {
		return true
	}
	fileA, okA := a.(*os.File)
	fileB, okB := b.(*os.File)
	if !byFile || !okA || !okB {
		return false
	}
	infoA, errA := fileA.Stat()
	infoB, errB := fileB.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (s *streams) sources() (sources []*os.File) {
	for _, o := range s.outputs {
		sources = append(sources, o.source)
	}
	return sources
}

func (r *run) startRelays() {
	for i, o := range r.streams.outputs {
		o.Output = relay.Copy(o.to, o.source, &r.streams.activity, func(err error) {
			if o.file.Close(); err != nil {
				_ = r.send(lease.Request{Break: i + 1}, nil) // the workload may have ended
			}
		})
	}
}

// discard closes the relays of a workload that did not start.
func (s *streams) discard() {
	for _, o := range s.outputs {
		o.source.Close()
		o.file.Close()
	}
}

// detach has each relay deliver what it holds and pause. It reports false if
// one of the two channels is closed first.
func (s *streams) detach(stopped, ended <-chan struct{}) bool {
	var paused []<-chan struct{}
	for _, o := range s.outputs {
		paused = append(paused, o.Pause())
	}
	for i, o := range s.outputs {
		select {
		case <-paused[i]:
		case <-o.Done():
		case <-stopped:
			return false
		case <-ended:
			return false
		}
	}
	return true
}

// handover lists the streams of detached relays.
func (s *streams) handover() (outputs []lease.Output) {
	for _, o := range s.outputs {
		if !o.finished() {
			outputs = append(outputs, lease.Output{Source: o.source, Destination: o.file})
		}
	}
	return outputs
}

// abandon has every relay finish without reading any more.
func (s *streams) abandon() {
	for _, o := range s.outputs {
		o.Abandon()
	}
}

// reattach undoes detach.
func (s *streams) reattach() {
	for _, o := range s.outputs {
		o.Resume()
	}
}
