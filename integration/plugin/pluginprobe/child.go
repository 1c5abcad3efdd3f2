package main

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

func interrupts() <-chan os.Signal {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, os.Interrupt)
	return caught
}

// obedientChild exits when it is interrupted.
func obedientChild() {
	interrupted := interrupts()
	announce("child")
	<-interrupted
}

// stubbornChild says that it was interrupted, and carries on.
func stubbornChild() {
	interrupted := interrupts()
	announce("child")
	<-interrupted
	publish("child.ignored", "")
	time.Sleep(lifetime)
}

// uncooperative ends only when it is killed.
func uncooperative(name string, child *exec.Cmd) {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if child != nil {
		check(child.Start())
	}
	announce(name)
	time.Sleep(lifetime)
}

// startFamily starts an uncooperative child, which has a detached one of its own.
func startFamily() {
	check(self("parent").Start())
	await("child.pid")
	await("grandchild.pid")
}
