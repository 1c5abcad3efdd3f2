package contain

import (
	"bytes"
	"errors"
	"io"
	"os"
)

// stderrLimit is how much of the standard error [Cmd.Output] keeps, as in os/exec.
const stderrLimit = 64 << 10

// captured is output that the package collects for its caller.
type captured interface {
	io.Writer
	Bytes() []byte
}

// Output runs the workload and returns its standard output, as much as there was
// even if it failed. If Stderr is nil, an [*ExitError] holds the standard error.
func (c *Cmd) Output() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("exec: Stdout already set")
	}
	c.stdout = new(bytes.Buffer)
	c.Stdout = c.stdout
	if c.Stderr == nil {
		c.stderr = NewCapture(stderrLimit)
		c.Stderr = c.stderr
	}
	err := c.Run()
	return c.stdout.Bytes(), err
}

// CombinedOutput runs the workload and returns its standard output and standard
// error, in the order in which they were written.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("exec: Stdout already set")
	}
	if c.Stderr != nil {
		return nil, errors.New("exec: Stderr already set")
	}
	c.stdout = new(bytes.Buffer)
	c.Stdout, c.Stderr = c.stdout, c.stdout
	err := c.Run()
	return c.stdout.Bytes(), err
}

// StdinPipe returns a pipe to the workload's standard input. Wait closes it.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	r, w, err := c.pipe("Stdin", c.Stdin != nil)
	if err != nil {
		return nil, err
	}
	c.Stdin = r
	c.childEnds, c.pipes = append(c.childEnds, r), append(c.pipes, w)
	return w, nil
}

// StdoutPipe returns a pipe from the workload's standard output. Wait closes it,
// so finish reading first. Leftovers that hold the pipe are ended without Wait.
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) { return c.outputPipe("Stdout", &c.Stdout) }

// StderrPipe is like [Cmd.StdoutPipe] for the standard error.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) { return c.outputPipe("Stderr", &c.Stderr) }

func (c *Cmd) outputPipe(name string, stream *io.Writer) (io.ReadCloser, error) {
	r, w, err := c.pipe(name, *stream != nil)
	if err != nil {
		return nil, err
	}
	*stream = w
	c.childEnds, c.pipes = append(c.childEnds, w), append(c.pipes, r)
	return r, nil
}

func (c *Cmd) pipe(name string, taken bool) (r, w *os.File, err error) {
	if taken {
		return nil, nil, errors.New("exec: " + name + " already set")
	}
	if c.Process != nil {
		return nil, nil, errors.New("exec: " + name + "Pipe after process started")
	}
	return os.Pipe()
}
