package contain

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows"
)

// openProgram opens the file that would be executed. Until the launch is over,
// nobody can write to it, remove it, or rename it or a directory above it.
func (r *run) openProgram() (*os.File, error) {
	path := r.start.Path // which is absolute by now
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_READ, windows.FILE_SHARE_READ, nil, windows.OPEN_EXISTING, windows.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return r.lend(os.NewFile(uintptr(handle), path), nil)
}

// pinProgram has file executed by a path with no link in it, since a link could
// still be pointed elsewhere.
func (r *run) pinProgram(file *os.File) error {
	buffer := make([]uint16, windows.MAX_LONG_PATH)
	if _, err := windows.GetFinalPathNameByHandle(windows.Handle(file.Fd()), &buffer[0], uint32(len(buffer)), 0); err != nil {
		return &fs.PathError{Op: "resolve", Path: file.Name(), Err: err}
	}
	// The prefix would show in the program's own idea of its path.
	path := windows.UTF16ToString(buffer)
	if share, ok := strings.CutPrefix(path, `\\?\UNC\`); ok {
		path = `\\` + share
	}
	r.start.Path = strings.TrimPrefix(path, `\\?\`)
	return nil
}

// planPaths makes the directory and the program absolute, since the supervisor
// stands elsewhere, and finds the program's extension as os/exec does.
func (r *run) planPaths() (err error) {
	s := &r.start
	if s.Dir, err = filepath.Abs(s.Dir); err != nil {
		return err
	}
	switch volume := filepath.VolumeName(s.Path); {
	case filepath.IsAbs(s.Path):
	case volume == "" && os.IsPathSeparator(s.Path[0]):
		s.Path = filepath.VolumeName(s.Dir) + s.Path
	case volume == "" || strings.EqualFold(volume, filepath.VolumeName(s.Dir)):
		s.Path = filepath.Join(s.Dir, s.Path[len(volume):])
	}
	if s.Path, err = filepath.Abs(s.Path); err != nil {
		return err
	}
	if found, err := exec.LookPath(s.Path); err == nil {
		s.Path = found
	} else if filepath.Ext(s.Path) == "" { // with one, the launch says what is wrong
		return &Error{Name: r.cmd.Path, Err: errors.Unwrap(err)}
	}
	return nil
}
