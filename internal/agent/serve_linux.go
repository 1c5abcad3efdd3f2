package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/contain/contain/named"
)

// maxRequest is the longest message that a client may send.
const maxRequest = 4 << 20

// Serve answers a client on the standard streams, and runs its commands in the named job.
// It returns when the client has gone, and all of the job is dead. It outlasts
// a job that ends first, since a model learns nothing from a closed connection.
func Serve(job, version string) error {
	ctx, leave := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer leave()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a client that leaves in mid-answer is no reason to die

	server := mcp.NewServer(&mcp.Implementation{Name: "contain", Version: version}, &mcp.ServerOptions{Instructions: instructions})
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
