// Package stdio connects a workload's standard streams to its caller's. A file
// is handed over as it is, unless something needs to see what passes.
package stdio

import (
	"bytes"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/internal/sys/terminal"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A Prompt is a writer that says that it cannot block.
type Prompt struct{ io.Writer }

// Needs are what the rest of a run asks of its streams.
type Needs struct {
	Private bool // the workload must not be given the host's terminal
	Watched bool // all output must be relayed
	Wrapper bool // the host passes its signals on
	// Multiplexer, if not empty, is where to make the workload's terminal.
	Multiplexer string
	Members     func() ([]report.Process, error)
	// Tap, if not nil, returns a writer that is to see one stream of relayed output.
	Tap func() io.Writer
}

// Streams are one workload's.
type Streams struct {
	// Files are the workload's ends, until [Streams.Launched].
	Files [3]*os.File
	// Terminal is the first of them that is a terminal of its own, or -1.
	Terminal int

	config   config.Config
	needs    Needs
	lent     []*os.File
	activity relay.Meter
	pty      *terminal.PTY
	leftRaw  bool // the workload ended with that in raw mode

	feedFrom io.Reader // these two are the input's relay, if it has one
	feedTo   io.WriteCloser
	input    *relay.Input
	inputErr error
	outputs  []*output
	diverted bool       // the one output is a copy of the log, and no stream of the workload's
	changing sync.Mutex // held while relays are being finished or handed over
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

// Open plans the streams. They must be closed even after an error.
func Open(c *config.Config, needs Needs) (s *Streams, err error) {
	s, spec := &Streams{config: *c, needs: needs, Terminal: -1}, c.Streams
	files := &s.Files
	if err = s.openTerminal(); err == nil && files[0] == nil {
		files[0], err = s.openInput()
	}
	if err == nil && files[1] == nil {
		files[1], err = s.openOutput(spec.Stdout)
	}
	switch {
	case err != nil || files[2] != nil:
	case sameWriter(spec.Stdout, spec.Stderr, needs.Watched): // one pipe keeps the order of what is written
		files[2] = files[1]
	default:
		files[2], err = s.openOutput(spec.Stderr)
	}
	return s, err
}

// lend closes file once the supervisor has had it.
func (s *Streams) lend(file *os.File, err error) (*os.File, error) {
	s.lent = append(s.lent, file)
	return file, err
}

func (s *Streams) openInput() (*os.File, error) {
	switch from := s.config.Streams.Stdin.(type) {
	case nil:
		return s.lend(os.Open(os.DevNull))
	case *os.File:
		return from, nil
	default:
		theirs, ours, err := os.Pipe()
		s.feedFrom, s.feedTo = from, ours
		return s.lend(theirs, err)
	}
}

func (s *Streams) openOutput(to io.Writer) (*os.File, error) {
	if file, ok := to.(*os.File); ok && !s.needs.Watched {
		return file, nil
	}
	if to == nil && !s.needs.Watched {
		return s.lend(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	}
	ours, theirs, err := relay.Pipe()
	if err == nil {
		err = s.add(to, ours)
	}
	return s.lend(theirs, err)
}

// add plans a relay, and owns source.
func (s *Streams) add(to io.Writer, source *os.File) (err error) {
	o := &output{source: source, to: to, patience: Patience}
	s.outputs = append(s.outputs, o)
	switch to := to.(type) {
	case nil:
		o.to, o.prompt = io.Discard, true
	case *os.File:
		o.file, err = relay.Duplicate(to)
		o.to, o.patience = o.file, relay.Patience(to, Patience)
	case *bytes.Buffer, *strings.Builder, Prompt:
		o.prompt = true
	default:
		o.prompt = to == io.Discard
	}
	if s.needs.Tap != nil {
		o.to = io.MultiWriter(s.needs.Tap(), o.to)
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
	return byFile && okA && okB && sameFile(fileA, fileB)
}

// Divert gives the relays to the supervisor from the start, so that the log has
// one writer. The tap gets a copy: reading the log instead could miss a line that
// a flood has pushed out of it.
func (s *Streams) Divert(limit int64) (log *wire.Log, err error) {
	log = &wire.Log{Limit: limit}
	for _, o := range s.outputs {
		log.Sources, s.lent = append(log.Sources, o.source), append(s.lent, o.source)
	}
	if s.outputs = nil; s.needs.Tap != nil {
		log.Copy, err = s.openOutput(nil)
		s.diverted = true
	}
	return log, err
}

// Sources lists the workload's streams that the host reads.
func (s *Streams) Sources() (sources []*os.File) {
	for _, o := range s.outputs {
		if !s.diverted {
			sources = append(sources, o.source)
		}
	}
	return sources
}

// PTY returns the workload's own terminal, or nil.
func (s *Streams) PTY() *terminal.PTY { return s.pty }

// Relays returns how many streams the host copies.
func (s *Streams) Relays() int {
	if s.feedTo != nil {
		return len(s.outputs) + 1
	}
	return len(s.outputs)
}

// Launched closes the workload's ends, whether or not it has started.
func (s *Streams) Launched() {
	for _, file := range s.lent {
		file.Close()
	}
}

// Start starts the relays. It calls broke with the place in Sources of one whose writer fails.
func (s *Streams) Start(broke func(source int)) {
	if s.feedTo != nil {
		s.input = relay.Feed(s.feedTo, s.feedFrom)
	}
	for i, o := range s.outputs {
		o.Output = relay.Copy(o.to, o.source, &s.activity, func(err error) {
			o.file.Close()
			if err != nil {
				broke(i)
			}
		})
	}
}

// Silence returns how long no output has passed.
func (s *Streams) Silence() time.Duration { return s.activity.Silence() }

// Close releases what is left. killed says that the leader had no chance to put the screen right.
func (s *Streams) Close(killed bool) {
	for _, o := range s.outputs {
		if o.Output == nil {
			o.source.Close()
			o.file.Close()
		}
	}
	if s.feedTo != nil {
		s.feedTo.Close()
	}
	if s.pty != nil {
		if killed && s.leftRaw {
			s.pty.Repair()
		}
		s.pty.Close()
	}
}
