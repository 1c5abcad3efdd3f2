// Server plays a daemon that uses all that systemd offers, through the library
// that real ones use. It answers each connection with its PID.
package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
)

const (
	lifetime = 110 * time.Second
	// shutdown is how long it needs after TERM.
	shutdown = 300 * time.Millisecond
)

func main() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGTERM)
	listeners, err := activation.Listeners()
	check(err)
	for _, listener := range listeners {
		go serve(listener)
	}
	var pings <-chan time.Time
	if interval, _ := daemon.SdWatchdogEnabled(false); interval > 0 {
		pings = time.Tick(100 * time.Millisecond)
	}
	notify(fmt.Sprintf("READY=1\nMAINPID=%d\nSTATUS=serving on %d sockets", os.Getpid(), len(listeners)))

	for end := time.After(lifetime); ; {
		select {
		case <-pings:
			notify(daemon.SdNotifyWatchdog)
		case <-end:
			return
		case sig := <-signals:
			if sig == syscall.SIGHUP {
				notify("STATUS=reloaded")
				continue
			}
			time.Sleep(shutdown)
			notify("STATUS=finished")
			return
		}
	}
}

func serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		check(err)
		fmt.Fprintln(conn, os.Getpid())
		conn.Close()
	}
}

func notify(state string) {
	_, err := daemon.SdNotify(false, state)
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
