package main

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/sys/relay"
)

// stderrPatience bounds the wait for a reader that has stopped reading.
const stderrPatience = time.Second

// complain prints one line. Whatever state the standard error is in, contain
// goes on to exit with the right status.
func complain(line string) {
	say("contain: " + printable.Escape(strings.ReplaceAll(strings.TrimPrefix(line, "contain: "), "\n", "; ")) + "\n")
}

// say prints text on the standard error, as complain does.
func say(text string) {
	signal.Ignore(syscall.SIGPIPE)
	written := make(chan struct{})
	go func() {
		defer close(written)
		fmt.Fprint(os.Stderr, text)
	}()
	select {
	case <-written:
	case <-time.After(relay.Patience(os.Stderr, stderrPatience)):
	}
}
