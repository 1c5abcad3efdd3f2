package report

import "time"

// An Event is one line of an event log.
type Event struct {
	Version int       `json:"version"`
	Kind    EventKind `json:"event"`
	Time    time.Time `json:"time"`

	PID     int     `json:"pid,omitzero"`     // Started: the leader
	Backend Backend `json:"backend,omitzero"` // Started
	Reason  Reason  `json:"reason,omitzero"`  // Stopping and Killed
	Signal  string  `json:"signal,omitzero"`  // Stopping
	Report  *Report `json:"report,omitzero"`  // Finished
}

// An EventKind says what happened. Later versions may add more.
type EventKind string

// The kinds of event, in the order in which they can occur, each at most once.
const (
	Started  EventKind = "started"  // the leader is running
	Stopping EventKind = "stopping" // the stop signal has been sent
	Killed   EventKind = "killed"   // SIGKILL has been sent
	Finished EventKind = "finished" // it is over; always the last
)
