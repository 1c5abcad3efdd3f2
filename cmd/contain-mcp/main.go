// Contain-mcp is the part of "contain mcp" that speaks the Model Context Protocol.
// It is a program of its own because the protocol's packages would slow the start
// of every "contain run".
//
// "contain mcp" starts a job that lasts as long as its own process, and then
// becomes this program, with the job's name as the one argument.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
)

// version is set by the linker in a release.
var version string

// maxRequest is the longest message that a client may send.
const maxRequest = 4 << 20

func main() {
	if len(os.Args) != 2 || strings.HasPrefix(os.Args[1], "-") {
		fmt.Fprintln(os.Stderr, `contain-mcp: this program is run by "contain mcp"; see: contain help mcp`)
		os.Exit(125)
	}
	if err := serve(os.Args[1]); err != nil {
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
