package wire

import "os"

// Watched has a sandbox show some of its system calls to a watcher, which lets each go on.
type Watched struct {
	Calls  []WatchedCall
	Socket *os.File // on which to send the watcher its seccomp listener
}

// A WatchedCall is shown unless its argument FlagsArg has one of SkipFlags.
type WatchedCall struct {
	Number, FlagsArg, SkipFlags uint32
}

// Explain is what a watcher must know in order to tell which calls a sandbox refuses.
type Explain struct {
	Socket *os.File // the other end of [Watched.Socket]

	Readable, Writable []string
	Hidden, Frozen     []string
	Home               string
	Namespaces         bool
	PrivateTmp         bool
	NoInternet         bool  // IP is closed, and nothing else reports that
	UnixSocketsWaived  bool  // any that can be seen can be reached
	Withheld           []int // the caller's descriptors that the workload does not get
}
