package relay

import (
	"os"

	"golang.org/x/sys/windows"

	"github.com/contain/contain/internal/sys/winpipe"
)

// Pipe returns a pipe whose reading end suits [Copy], also after it has been sent
// to another process.
func Pipe() (r, w *os.File, err error) {
	near, far, err := winpipe.Inbound()
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(near), "|0"), os.NewFile(uintptr(far), "|1"), nil
}

// Duplicate returns a second handle to file, which its owner may then close.
func Duplicate(file *os.File) (*os.File, error) {
	handle, self := windows.Handle(file.Fd()), windows.CurrentProcess()
	if handle == windows.InvalidHandle {
		return nil, &os.PathError{Op: "dup", Path: "file", Err: os.ErrClosed}
	}
	var copied windows.Handle
	if err := windows.DuplicateHandle(self, handle, self, &copied, 0, false, windows.DUPLICATE_SAME_ACCESS); err != nil {
		return nil, &os.PathError{Op: "dup", Path: file.Name(), Err: err}
	}
	duplicate := os.NewFile(uintptr(copied), file.Name())
	duplicate.Fd() // takes it from the poller, to which the original would be tied as well
	return duplicate, nil
}

// Pollable returns file, which must come from [Pipe]: Windows settles whether
// reads can be interrupted when a pipe is made.
func Pollable(file *os.File) (*os.File, error) { return file, nil }

// BrokenPipe reports whether err says that the other end of a pipe was closed.
func BrokenPipe(err error) bool { return winpipe.Broken(err) }

// Parked keeps a stream open that another process is reading.
type Parked struct{ file *os.File }

// Park takes file over.
func Park(file *os.File) *Parked { return &Parked{file} }

// Take returns the stream the first time, and after that nil.
func (p *Parked) Take() (file *os.File) {
	file, p.file = p.file, nil
	return file
}
