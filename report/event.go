package report

import "time"

// An Event is one line of an event log.
type Event struct {
	Version int       `json:"version"`
	Kind    EventKind `json:"event"`
	Time    time.Time `json:"time"`

	PID     int     `json:"pid,omitzero"`     // EventStarted: the leader
	Backend Backend `json:"backend,omitzero"` // EventStarted
	Reason  Reason  `json:"reason,omitzero"`  // EventStopping and EventKilled
	Signal  string  `json:"signal,omitzero"`  // EventStopping
	Report  *Report `json:"report,omitzero"`  // EventFinished
}

// An EventKind says what happened. Later versions may add more.
type EventKind string

// The kinds of event, in the order in which they can occur, each at most once.
const (
	EventStarted  EventKind = "started"  // the leader is running
	EventReady    EventKind = "ready"    // every condition of readiness has been met
	EventStopping EventKind = "stopping" // the stop signal has been sent
	EventKilled   EventKind = "killed"   // SIGKILL has been sent
	EventFinished EventKind = "finished" // it is over; always the last
)
