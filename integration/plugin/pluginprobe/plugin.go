package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/contain/contain"
)

// The real streams: go-plugin replaces those in package os.
var stdout, stderr = os.Stdout, os.Stderr

// handle carries out a host's request, which is a verb and its argument.
func handle(ctx context.Context, request string) (string, error) {
	switch verb, arg, _ := strings.Cut(request, " "); verb {
	case "echo":
		return arg, nil
	case "announce":
		announce("plugin")
		return "", nil
	case "family":
		startFamily()
		return "", nil
	case "work": // ROLE of the child
		return "", work(ctx, arg)
	case "contain":
		return "", containFamily(ctx)
	case "environ":
		return strings.Join(os.Environ(), "\x00"), nil
	case "stdin":
		input, err := io.ReadAll(os.Stdin)
		return string(input), err
	case "write": // FILE
		return "", os.WriteFile(arg, nil, 0o644)
	case "print": // BYTES, as one line
		_, err := fmt.Fprintln(stdout, strings.Repeat("x", must(strconv.Atoi(arg))))
		return "", err
	case "die": // LINES of last words
		log := bufio.NewWriter(stderr)
		for i := range must(strconv.Atoi(arg)) {
			fmt.Fprintln(log, "last words", i)
		}
		log.Flush()
		os.Exit(3)
	}
	return "", fmt.Errorf("unknown request %q", request)
}

// work runs a child for as long as the call lasts, as a well-behaved plugin
// does: an interrupt, a kill if that is ignored, and a wait. The observer says
// when to give up on the interrupt.
func work(ctx context.Context, role string) error {
	child := self(role)
	if err := child.Start(); err != nil {
		return err
	}
	<-ctx.Done()
	go func() {
		if child.Process.Signal(os.Interrupt) == nil { // Windows has none to send
			await("escalate")
		}
		_ = child.Process.Kill() // it may have obeyed
	}()
	_ = child.Wait() // its state says it all
	publish("child.reaped", child.ProcessState.String())
	return ctx.Err()
}

// containFamily runs the uncooperative family as a workload of the plugin's own,
// for as long as the call lasts.
func containFamily(ctx context.Context) error {
	cmd := contain.CommandContext(ctx, os.Args[0], dir, "parent")
	cmd.Grace = grace
	err := cmd.Run()
	publish("workload.ended", strconv.FormatBool(errors.Is(err, context.Canceled)))
	return err
}
