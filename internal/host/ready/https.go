package ready

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"

	"github.com/contain/contain/internal/second"
	"github.com/contain/contain/internal/sys/remedy"
)

// An Exchange makes a request on conn, and returns the final status of the response.
type Exchange func(ctx context.Context, conn net.Conn, r Request) (status int, err error)

// TLS returns the Exchange for https. Package readytls sets it to one in this process,
// and the command to [InSecondProgram].
var TLS = func() (Exchange, error) {
	return nil, remedy.For(fmt.Errorf("readiness over https is not linked into this program: %w", errors.ErrUnsupported),
		`import _ "github.com/contain/contain/readytls"`)
}

// An answer is what the second program writes to its standard error.
type answer struct {
	Status int
	Error  string
}

// InSecondProgram returns an Exchange that runs the second program for each request.
// That reads the request, which may hold a password, from the first line of its standard
// input. The rest of that, and its standard output, are the connection.
func InSecondProgram() (Exchange, error) {
	program, err := second.Find()
	if err != nil {
		return nil, fmt.Errorf("readiness over https: %w", err)
	}
	return func(ctx context.Context, conn net.Conn, r Request) (int, error) {
		var said bytes.Buffer
		cmd := exec.CommandContext(ctx, program, second.Probe)
		cmd.Env, cmd.Stdout, cmd.Stderr = second.Environ(), conn, &said
		input, err := cmd.StdinPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			return 0, err
		}
		go func() { // until the caller closes conn
			defer input.Close()
			if json.NewEncoder(input).Encode(r) == nil {
				_, _ = io.Copy(input, conn) // the program tells of a broken connection
			}
		}()
		err = cmd.Wait()
		var a answer
		switch {
		case json.Unmarshal(said.Bytes(), &a) != nil:
			return 0, fmt.Errorf("%s gave no answer (%v): %.200q", program, err, bytes.TrimSpace(said.Bytes())) //nolint:errorlint // it may be nil
		case a.Error != "":
			return 0, errors.New(a.Error)
		}
		return a.Status, nil
	}, nil
}

// ServeProbe is the second program's side of [InSecondProgram].
func ServeProbe() error {
	exchange, err := TLS()
	if err != nil {
		return err
	}
	var r Request
	input := bufio.NewReader(os.Stdin)
	if line, _ := input.ReadBytes('\n'); json.Unmarshal(line, &r) != nil {
		return errors.New("the standard input does not begin with a request")
	}
	conn, streams := net.Pipe()
	go func() {
		defer streams.Close() // so this process ends with the first program
		_, _ = io.Copy(streams, input)
	}()
	go io.Copy(os.Stdout, streams) //nolint:errcheck // the input ends too
	var a answer
	if a.Status, err = exchange(context.Background(), conn, r); err != nil {
		a.Error = err.Error()
	}
	return json.NewEncoder(os.Stderr).Encode(a)
}
