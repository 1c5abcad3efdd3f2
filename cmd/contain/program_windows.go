package main

import "github.com/contain/contain"

// findProgram looks for c's program as os/exec does. Start takes a relative path from c's directory.
func findProgram(c *contain.Cmd) error {
	c.Path, c.Err = resolve(c.Args[0])
	return nil
}
