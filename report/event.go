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

	// The rest is for the audit trail. The workload can choose Host, Method, Path and Refs, so they are untrusted text.
	Host   string   `json:"host,omitzero"`   // with its port, if that is known
	Method string   `json:"method,omitzero"` // of a request
	Path   string   `json:"path,omitzero"`   // of a request, without its query
	Refs   []string `json:"refs,omitzero"`   // that a push would change
	Name   string   `json:"name,omitzero"`   // of a secret, or the fingerprint of a key
	Detail string   `json:"detail,omitzero"` // why it was refused
	// Missed counts the events of the audit trail that were left out just before this one, since the log's reader was too slow.
	Missed int `json:"missed,omitzero"`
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

// The kinds of event in a sandbox's audit trail. Any number can come between the first event and the last.
// A host's verdict is given once, and again after each change of permission.
const (
	EventHostAllowed       EventKind = "host_allowed"
	EventHostRefused       EventKind = "host_refused"
	EventRequestAllowed    EventKind = "request_allowed"
	EventRequestRefused    EventKind = "request_refused"
	EventSecretUsed        EventKind = "secret_used" // it was put into a request
	EventKeyUsed           EventKind = "key_used"    // the SSH agent signed
	EventPermissionGranted EventKind = "permission_granted"
	EventPermissionRevoked EventKind = "permission_revoked"
)
