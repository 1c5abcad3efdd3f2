package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/contain/contain/named"
)

const attachHelp = `
The workload must have been started with --pty. This shows its last lines, gives its terminal the size of yours, and passes on every key, Ctrl-C too. Ctrl-] leaves it running. With piped input, contain leaves when the output has paused after the input's end.
`

const (
	leaveKey    = 0x1d // Ctrl-]
	recentLines = 20
	answerPause = 500 * time.Millisecond
)

func attachCommand() command {
	return command{
		name:    "attach",
		args:    "NAME",
		summary: "Join the terminal of a started workload",
		help:    attachHelp,
		define: func(*pflag.FlagSet) action {
			return func(args []string) (status, error) {
				name, err := oneName("attach", args)
				if err != nil {
					return 0, err
				}
				return 0, attach(name)
			}
		},
	}
}

func attach(name string) error {
	ctx, leave := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT)
	defer leave()
	if err := named.Type(ctx, name, nil); err != nil {
		return err
	}
	keyboard := int(os.Stdin.Fd())
	shown := &attachedScreen{active: make(chan struct{}, 1)}
	if term.IsTerminal(keyboard) {
		complain("attached to " + name + "; Ctrl-] leaves it running")
		modes, err := term.MakeRaw(keyboard)
		if err != nil {
			return err
		}
		defer term.Restore(keyboard, modes) //nolint:errcheck // the terminal may have gone
		shown.raw = term.IsTerminal(int(os.Stdout.Fd()))
		followSize(ctx, name, keyboard)
	}
	done := make(chan error, 2)
	go func() { done <- named.Logs(ctx, shown, name, named.LogsOptions{Tail: new(recentLines), Follow: true}) }()
	go func() { done <- passKeys(ctx, name, term.IsTerminal(keyboard), shown.active) }()
	if err := <-done; ctx.Err() == nil {
		return err
	}
	return nil
}

// followSize sets the workload's size now, and whenever the caller's changes.
func followSize(ctx context.Context, name string, fd int) {
	const winch = syscall.Signal(28) // on every system that has it
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, winch)
	resize := func() {
		if columns, rows, err := term.GetSize(fd); err == nil {
			_ = named.Resize(ctx, name, uint16(rows), uint16(columns)) // its end is noticed by its log's
		}
	}
	resize()
	go func() {
		for range resized {
			resize()
		}
	}()
}

func passKeys(ctx context.Context, name string, typed bool, output <-chan struct{}) error {
	for buffer := make([]byte, 4<<10); ; {
		n, err := os.Stdin.Read(buffer)
		keys, left := buffer[:n], false
		if typed {
			keys, _, left = bytes.Cut(keys, []byte{leaveKey})
		}
		if len(keys) > 0 {
			err = cmp.Or(named.Type(ctx, name, keys), err)
		}
		switch {
		case left:
			return nil
		case errors.Is(err, io.EOF):
			awaitPause(output)
			return nil
		case err != nil:
			return err
		}
	}
}

// awaitPause gives the workload time to answer the last input.
func awaitPause(output <-chan struct{}) {
	for limit := time.After(10 * answerPause); ; {
		select {
		case <-output:
		case <-time.After(answerPause):
			return
		case <-limit:
			return
		}
	}
}

// An attachedScreen is the standard output.
type attachedScreen struct {
	raw    bool // so a newline does not return the cursor
	active chan struct{}
}

func (s *attachedScreen) Write(p []byte) (int, error) {
	select {
	case s.active <- struct{}{}:
	default:
	}
	text := p
	if s.raw {
		text = bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n"))
	}
	_, err := os.Stdout.Write(text)
	return len(p), err
}
