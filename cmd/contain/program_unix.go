//go:build unix

package main

import (
	"cmp"
	"os"
	"path"
	"strings"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/account"
)

// findProgram looks for c's program as "env -C" would, if c's user ran that:
// on the caller's PATH, and with relative paths starting from c's directory.
func findProgram(c *contain.Cmd) (err error) {
	name := c.Args[0]
	if search, ok := os.LookupEnv("PATH"); ok && c.Dir != "" {
		entries := strings.Split(search, ":")
		for i, entry := range entries {
			entries[i] = within(c.Dir, cmp.Or(entry, "."))
		}
		defer os.Setenv("PATH", search) //nolint:errcheck // it had that value before
		if err := os.Setenv("PATH", strings.Join(entries, ":")); err != nil {
			return err
		}
	}
	if strings.Contains(name, "/") {
		name = within(c.Dir, name)
	}
	err = account.As(c.SysProcAttr, func() error {
		c.Path, c.Err = resolve(name)
		return nil
	})
	if err != nil || c.Err != nil || c.Dir == "" || path.IsAbs(c.Path) {
		return err
	}
	here, err := os.Getwd()
	c.Path = within(here, c.Path)
	return err
}

// within spells file as seen from dir. Join would drop a "..", which after a symbolic link leads elsewhere.
func within(dir, file string) string {
	if dir == "" || path.IsAbs(file) {
		return file
	}
	return strings.TrimSuffix(dir, "/") + "/" + strings.TrimPrefix(file, "./")
}
