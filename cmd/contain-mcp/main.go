// Contain-mcp is the second program of contain, which runs it for all that needs
// net/http, TLS or the Model Context Protocol. Those packages would slow the start
// of every "contain run".
//
// Its first argument names a role.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/contain/contain/internal/host/ready"
	"github.com/contain/contain/internal/second"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
	_ "github.com/contain/contain/readytls" // for the probe
)

// version is set by the linker in a release.
var version string

// maxRequest is the longest message that a client may send.
const maxRequest = 4 << 20

// A role is one job of this program.
type role struct {
	args int // how many follow its name
	run  func(args []string) error
}

var roles = map[string]role{
	second.MCP:   {1, func(args []string) error { return serve(args[0]) }},
	second.Probe: {0, func([]string) error { return ready.ServeProbe() }},
}

func main() {
	err := errors.New(second.Name + ` is run by the contain of its own version, as for "contain mcp"; see: contain help mcp`)
	if len(os.Args) > 1 {
		if r, ok := roles[os.Args[1]]; ok && len(os.Args[2:]) == r.args {
			err = r.run(os.Args[2:])
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "contain:", printable.Escape(err.Error()))
		os.Exit(125)
	}
}

// serve returns when the client has gone, and all of the job is dead. It outlasts
// a job that ends first, since a model learns nothing from a closed connection.
func serve(job string) error {
	ctx, leave := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer leave()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a client that leaves in mid-answer is no reason to die

	server := mcp.NewServer(&mcp.Implementation{Name: "contain", Version: cmp.Or(version, "devel")}, &mcp.ServerOptions{Instructions: instructions})
	s := newSession(job)
	s.addTools(server)
	go s.watchJob(ctx)
	client := &input{File: os.Stdin, ended: leave}
	failed := make(chan error, 1)
	go func() {
		failed <- server.Run(context.Background(), &mcp.IOTransport{Reader: client, Writer: os.Stdout, MaxLineLength: maxRequest})
	}()

	var broken error
	select {
	case err := <-failed:
		if err != nil && ctx.Err() == nil {
			broken = fmt.Errorf("the connection to the client failed: %w", err)
		}
	case <-ctx.Done():
	}
	leave()
	if err := s.jobEnd(); err != nil { // its name may be another's by now
		return cmp.Or(broken, err)
	}
	_, unstopped := named.Stop(context.Background(), job)
	return cmp.Or(broken, unstopped)
}

// An input tells of the client's leaving at once. The server would first wait for its calls to return.
type input struct {
	*os.File
	ended func()
}

func (in *input) Read(p []byte) (int, error) {
	n, err := in.File.Read(p)
	if err != nil {
		in.ended()
	}
	return n, err
}
