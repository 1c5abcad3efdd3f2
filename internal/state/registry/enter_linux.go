package registry

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/wire"
)

// welcome answers [Enter] in place of a [Response]. After it the connection is a lease.
const welcome = "+"

// checkClient refuses one in a sandbox that the workload is outside of. strict is
// for an operation that runs code, or tells secrets.
func checkClient(conn connection, strict bool) error {
	gate.Lock()
	defer gate.Unlock()
	if err := descriptor.Control(conn, func(fd int) error { return proc.CheckPeer(fd, strict) }); err != nil {
		return fmt.Errorf("refused: unlike the workload's supervisor, the caller %w", err)
	}
	return nil
}

// checkServer keeps a caller's streams and secrets from a sandbox that has put its own socket in a workload's place.
func checkServer(conn *os.File) error {
	if err := descriptor.Control(conn, func(fd int) error { return proc.CheckPeer(fd, false) }); err != nil {
		return fmt.Errorf("refused: unlike the caller, the workload's supervisor %w", err)
	}
	return nil
}

// handOver passes on a client's connection, which then no longer counts as a client's.
func (c *Claim) handOver(conn connection, req Request) {
	fd, err := leaseOf(conn)
	switch {
	case err != nil:
	case c.Enter == nil: // a keeper is answering
		unix.Close(fd)
	case req.Op == Replace:
		c.Replace(&Successor{Program: string(req.Program), Conn: os.NewFile(uintptr(fd), "successor")})
		_, _ = io.WriteString(conn, welcome) // if the client has left, the keeper will
	default:
		if _, err = io.WriteString(conn, welcome); err != nil {
			unix.Close(fd)
			return
		}
		go c.Enter(wire.Open[wire.Notice, wire.Request](fd, true))
	}
}

func leaseOf(conn syscall.Conn) (copied int, err error) {
	err = descriptor.Control(conn, func(fd int) (err error) {
		copied, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
		return err
	})
	return copied, err
}

// Enter returns a lease on the workload's supervisor, over which to run one command in it.
func (e Entry) Enter(ctx context.Context) (*wire.Host, error) {
	fd, err := e.connect(ctx, Enter, "")
	if err != nil {
		return nil, err
	}
	return wire.Open[wire.Request, wire.Notice](fd, true), nil
}

// Replace has the workload's supervisor run program as a keeper once the workload has
// ended, and returns the connection to that. So a restarted workload stays where it was.
func (e Entry) Replace(ctx context.Context, program string) (*os.File, error) {
	fd, err := e.connect(ctx, Replace, program)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "keeper"), nil
}

func (e Entry) connect(ctx context.Context, op Op, program string) (fd int, err error) {
	_, err = e.retry(ctx, func() (response Response, err error) {
		conn, err := dial(e)
		if err != nil {
			return response, err
		}
		defer conn.Close()
		if err := checkServer(conn); err != nil {
			return Response{Error: err.Error()}, nil //nolint:nilerr // trying again would not help
		}
		defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
		// A name needs no quoting, and package json would take longer to start than the rest of this.
		if _, err := fmt.Fprintf(conn, `{"version":%d,"op":%q,"name":%q,"program":%q}`, version, op, e.Name, base64.StdEncoding.EncodeToString([]byte(program))); err != nil {
			return response, err
		}
		first := make([]byte, len(welcome))
		if _, err := io.ReadFull(conn, first); err != nil {
			return response, err
		}
		if string(first) != welcome {
			err = json.NewDecoder(io.MultiReader(strings.NewReader(string(first)), io.LimitReader(conn, maxMessage))).Decode(&response)
			if err == nil && response.Error == "" {
				err = wire.ErrProtocol
			}
			return Response{Error: response.Error, Unsupported: response.Unsupported}, err
		}
		fd, err = leaseOf(conn)
		return response, err
	})
	return fd, err
}
