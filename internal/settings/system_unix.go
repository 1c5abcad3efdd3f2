//go:build unix

package settings

import (
	"cmp"
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/sys/descriptor"
)

// findProgram looks for c's program as "env -C" would, if c's user ran that: on the caller's PATH,
// and with relative paths starting from c's directory. Unlike [contain.LookPath] it accepts
// relative directories in PATH, and tells a file that may not be run from none.
func findProgram(c *contain.Cmd) error {
	name, dir := c.Args[0], c.Dir
	if dir != "" && !path.IsAbs(dir) {
		here, err := os.Getwd()
		if err != nil {
			return err
		}
		dir = within(here, dir)
	}
	if c.Path = within(dir, name); strings.Contains(name, "/") {
		return nil
	}
	search, ok := os.LookupEnv("PATH")
	if !ok {
		search = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	}
	return account.As(c.SysProcAttr, func() error {
		var denied string
		for entry := range strings.SplitSeq(search, ":") {
			c.Path = within(dir, cmp.Or(entry, ".")+"/"+name)
			if info, err := os.Stat(c.Path); err != nil || name == "" {
				continue
			} else if !info.IsDir() && unix.Access(c.Path, unix.X_OK) == nil {
				return nil
			}
			denied = cmp.Or(denied, c.Path)
		}
		if c.Path = denied; denied == "" { // otherwise it is for exec to say why
			c.Path, c.Err = name, &contain.Error{Name: name, Err: contain.ErrNotFound}
		}
		return nil
	})
}

// within spells file as seen from dir. Join would drop a "..", which after a symbolic link leads elsewhere.
func within(dir, file string) string {
	if dir == "" || path.IsAbs(file) {
		return file
	}
	return strings.TrimSuffix(dir, "/") + "/" + strings.TrimPrefix(file, "./")
}

// errNotOpen is also the error for a descriptor that is close-on-exec, and so contain's own.
var errNotOpen = errors.New("that descriptor is not open")

// checkPath refuses a path to a descriptor that the caller did not pass.
func checkPath(path string) error {
	if fd, ok := descriptor.Named(path); ok && !descriptor.Inheritable(fd) {
		return errNotOpen
	}
	return nil
}

// parseDescriptor takes an inherited descriptor for contain's own use.
func parseDescriptor(text string) (*os.File, error) {
	fd, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return nil, errors.New("want the number of a file descriptor")
	}
	if !descriptor.Inheritable(int(fd)) {
		return nil, errNotOpen
	}
	if standard := []*os.File{os.Stdin, os.Stdout, os.Stderr}; fd < uint64(len(standard)) {
		return standard[fd], nil
	}
	return os.NewFile(uintptr(fd), "lease"), nil
}
