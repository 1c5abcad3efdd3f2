package host

import (
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/windows"

	"github.com/contain/contain/internal/config"
)

// open opens the file that would be executed. Until the launch is over,
// nobody can write to it, remove it, or rename it or a directory above it.
func open(c *config.Config) (*os.File, error) {
	path := c.Path // which is absolute by now
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_READ, windows.FILE_SHARE_READ, nil, windows.OPEN_EXISTING, windows.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

// admitWriters leaves that to the closing of the file.
func admitWriters(*os.File) {}

// pin has the file executed by a path with no link in it, since a link could
// still be pointed elsewhere.
func (v *verifiedProgram) pin(_ func() (string, error)) error {
	file := v.file
	buffer := make([]uint16, windows.MAX_LONG_PATH)
	if _, err := windows.GetFinalPathNameByHandle(windows.Handle(file.Fd()), &buffer[0], uint32(len(buffer)), 0); err != nil {
		return &fs.PathError{Op: "resolve", Path: file.Name(), Err: err}
	}
	// The prefix would show in the program's own idea of its path.
	path := windows.UTF16ToString(buffer)
	if share, ok := strings.CutPrefix(path, `\\?\UNC\`); ok {
		path = `\\` + share
	}
	v.Path = strings.TrimPrefix(path, `\\?\`)
	return nil
}
