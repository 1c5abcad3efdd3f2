package journal

import (
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"

	"github.com/contain/contain/internal/wire"
)

// A supervisor can be killed while it writes the result, and a stream cannot take a write back.
// So it first notes the outcome, and then each write, in a file that it shares with whoever
// would take over. That one completes the same result instead of adding another.

// An entry is one line of that file.
type entry struct {
	Outcome *wire.Outcome `json:",omitzero"`

	Write string `json:",omitzero"` // what is about to be written to a stream, or has replaced a file
	Size  *int64 `json:",omitzero"` // of the stream before that, if it is a regular file
}

// A progress is how far the writing of a result has come. With no file, nothing is ever found written.
type progress struct {
	file    *os.File
	outcome *wire.Outcome
	written map[string]entry
}

// NewProgress returns a file for [wire.Journal.Progress]. It has no name, or none once it is closed.
func NewProgress() (*os.File, error) {
	if file, ok := memoryFile(); ok {
		return file, nil
	}
	name, flags := os.TempDir()+"/contain-"+strconv.FormatUint(rand.Uint64(), 36), os.O_RDWR|os.O_CREATE|os.O_EXCL
	if runtime.GOOS == "windows" {
		const deleteOnClose = 0x04000000
		return os.OpenFile(name, flags|deleteOnClose, 0o600)
	}
	defer os.Remove(name)
	return os.OpenFile(name, flags, 0o600)
}

func readProgress(file *os.File) *progress {
	p := &progress{file: file, written: map[string]entry{}}
	if file == nil {
		return p
	}
	for lines := json.NewDecoder(io.NewSectionReader(file, 0, math.MaxInt64)); ; {
		var e entry
		switch {
		case lines.Decode(&e) != nil: // the end, or a line that its writer's death cut short
			return p
		case e.Outcome != nil:
			p.outcome = e.Outcome
		default:
			p.written[e.Write] = e
		}
	}
}

func (p *progress) note(e entry) {
	if p.file != nil {
		line, _ := json.Marshal(e)              // these types always encode
		_, _ = p.file.Write(append(line, '\n')) // the result itself matters more
	}
}

// begin reports whether what has yet to be written to stream, and notes that it is about to be.
// A pipe cannot tell whether a write was made. One that was begun there is never repeated.
func (p *progress) begin(what string, stream *os.File) bool {
	now := entry{Write: what}
	if info, err := stream.Stat(); err == nil && info.Mode().IsRegular() {
		now.Size = new(info.Size())
	}
	if before, begun := p.written[what]; begun && (before.Size == nil || now.Size == nil || *now.Size != *before.Size) {
		return false
	}
	p.note(now)
	return true
}
