package settings

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/contain/contain"
)

// findProgram looks for c's program as os/exec does. Unlike cmd.exe, it does not
// take one from the current directory unless the name says so.
func findProgram(c *contain.Cmd) error {
	name := c.Args[0]
	if c.Path = name; name != "" && filepath.Base(name) != name {
		return nil // Start adds the extension, and takes a relative path from c's directory
	}
	if c.Path, c.Err = contain.LookPath(name); c.Err != nil {
		c.Path = name
	}
	return nil
}

// checkPath has nothing to refuse: no path leads to a handle of contain's own.
func checkPath(string) error { return nil }

// parseDescriptor takes a standard stream for contain's own use.
func parseDescriptor(text string) (*os.File, error) {
	fd, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return nil, errors.New("want the number of a file descriptor")
	}
	if standard := []*os.File{os.Stdin, os.Stdout, os.Stderr}; fd < uint64(len(standard)) {
		return standard[fd], nil
	}
	return nil, fmt.Errorf("only 0, 1 and 2 are descriptors on Windows: %w", errors.ErrUnsupported)
}
