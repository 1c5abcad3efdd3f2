package report

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Denial is one thing that a sandbox refused.
type Denial struct {
	Kind Access `json:"kind"`
	// Target is a path, or a host with its port if that is known. The workload
	// chose it, so it is untrusted text.
	Target string `json:"target"`
	Count  int    `json:"count"` // how often it was refused
	// Remedy is the flag that would allow it, quoted for a shell, or nil if there is none.
	Remedy *string `json:"remedy"`
}

// An Access is what a workload tried to do. Later versions may add more.
type Access string

// The kinds of access.
const (
	AccessRead    Access = "read"
	AccessWrite   Access = "write"
	AccessExecute Access = "execute"
	AccessConnect Access = "connect"
	AccessRequest Access = "request" // by HTTP; the target is a method, a host and a path
)

// Traffic is what passed between a sandbox and one allowed host.
type Traffic struct {
	Host        string `json:"host"` // the name or address that was connected to
	Port        int    `json:"port"`
	Connections int    `json:"connections"`
	Sent        uint64 `json:"sent_bytes"` // by the workload
	Received    uint64 `json:"received_bytes"`
	// Failures counts the further connections that could not be made, and Error says why the last could not.
	Failures int     `json:"failures"`
	Error    *string `json:"error"`
}

// A PublishedPort leads from the machine's loopback to a server in a sandbox.
type PublishedPort struct {
	Outside int `json:"outside"` // as a setting, 0 is the same as Inside
	Inside  int `json:"inside"`
}

// Unprotected is a path that no mount could protect, and that changed while a sandbox ran.
type Unprotected struct {
	Path  string `json:"path"` // may be chosen by the workload: untrusted text
	Cause Lapse  `json:"cause"`
	// Detail says what was set aside, where the path does not tell. It is untrusted text too.
	Detail string `json:"detail,omitzero"`
	// Restore is a command for a shell that brings back what was set aside or removed.
	Restore string `json:"restore,omitzero"`
}

// String says what happened, in one line that is safe for a terminal.
func (u Unprotected) String() string {
	path, restore := strconv.Quote(u.Path), u.Restore
	if strings.ContainsFunc(restore, func(r rune) bool { return !strconv.IsPrint(r) || r == utf8.RuneError }) {
		restore = strconv.Quote(restore)
	}
	switch u.Cause {
	case LapseCreated:
		return "the protected path " + path + " was created during the run; read it before you trust it"
	case LapseSetAside:
		if u.Detail != "" {
			path += " (" + strings.Trim(strconv.Quote(u.Detail), `"`) + ")"
		}
		text := "the protected path " + path + " was written during the run, and has been set aside, since a tool outside would obey it"
		if restore != "" {
			text += "; if you trust it: " + restore
		}
		return text
	case LapseRemoved:
		text := "the protected path " + path + " was removed during the run"
		if restore == "" {
			return text + ", and has been put back"
		}
		return text + "; to bring it back: " + restore
	case LapseUnlisted:
		return "more was set aside than can be listed; look for " + path
	case LapseReplaced:
		return "the protected path " + path + " was replaced during the run, and was not protected after that"
	default:
		if u.Detail != "" {
			return "the protected path " + path + " could not be checked: " + strconv.Quote(u.Detail)
		}
		return "protected paths may have been created in " + path + ", which could not be searched to the end"
	}
}

// A Lapse is what became of such a path. Later versions may add more.
type Lapse string

// The lapses.
const (
	// LapseCreated: it did not exist at the start, and is still in place.
	LapseCreated Lapse = "created"
	// LapseSetAside: it was written, and what a tool outside would obey is now under another name.
	LapseSetAside Lapse = "set_aside"
	// LapseRemoved: it was removed. It has been put back, unless there is a command to restore it.
	LapseRemoved Lapse = "removed"
	// LapseReplaced: a process outside replaced it, which ended its protection. Only older reports have this.
	LapseReplaced Lapse = "replaced"
	// LapseUnlisted: it is a pattern for the files that were set aside when the list was full.
	LapseUnlisted Lapse = "unlisted"
	// LapseUnchecked: it is a directory or a pattern that could not be searched to the end.
	LapseUnchecked Lapse = "unchecked"
)
