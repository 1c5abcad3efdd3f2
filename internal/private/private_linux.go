package private

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/gateway/inside"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/helper/companion"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/wire"
)

// A Holder is the supervisor's way into a private workload's namespaces. The nil Holder is none.
type Holder struct {
	offers *os.File // which the hosts of a job's commands are lent

	mu   sync.Mutex // keeps a reply with its order
	conn *wire.Conn[wire.Order, wire.Reply]
}

// Start starts a private workload's companions. It adds to attr's files those that the leader
// would have inherited unnamed. The caller reaps the companions, as for [companion.Start].
func Start(start *wire.Start, attr *syscall.ProcAttr, reaping sync.Locker) (_ *Holder, set companion.Set, err error) {
	plan := start.Namespaces
	h := &Holder{offers: plan.Offers}
	defer func() {
		if err != nil {
			plan.Close()
			h.Close()
			set.Discard()
		}
	}()
	nameInherited(attr)
	settings := *plan
	settings.Offers = nil
	// A host may send its plan twice, so what must be fresh is made here.
	for _, c := range start.Companions {
		if c.Gateway != nil {
			if start.Sys != nil {
				c.Gateway.User = start.Sys.Credential
			}
			if c.Gateway.Inside, settings.Gateway, err = inside.Pair(); err != nil {
				return nil, nil, err
			}
		}
	}
	pair, err := descriptor.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		settings.Gateway.Close()
		return nil, nil, err
	}
	h.conn, settings.Orders = wire.Open[wire.Order, wire.Reply](pair[0], true), os.NewFile(uintptr(pair[1]), "orders")
	sys := birth()
	settings.UserNamespace = sys.Cloneflags&unix.CLONE_NEWUSER != 0
	if set, err = companion.Start([]wire.Companion{{Role: role, Name: "holder of namespaces", Sys: sys, Private: &settings}}, reaping); err != nil {
		return nil, nil, refusal(explain(err, settings.UserNamespace))
	}
	rest, err := companion.Start(start.Companions, reaping)
	if set = append(set, rest...); err != nil {
		return nil, set, err
	}
	if reply, err := h.conn.Receive(); err != nil {
		return nil, set, helper.ErrDied
	} else if reply.Failed != nil {
		return nil, set, refusal(reply.Failed.Text)
	}
	return h, set, nil
}

// refusal matches [errors.ErrUnsupported].
func refusal(why string) error {
	return &wire.Failure{Errno: unix.EOPNOTSUPP, Text: "cannot make the workload private: " + why}
}

func explain(err error, userNamespace bool) string {
	_, cause, _ := strings.Cut(err.Error(), ": ")
	switch {
	case cause == unix.ENOSPC.Error():
		return "cannot create namespaces: a limit in /proc/sys/user is zero or used up"
	case userNamespace:
		return "cannot create a user namespace: " + cause
	}
	return "cannot create namespaces: " + cause
}

// nameInherited also keeps those descriptors from the companions.
func nameInherited(attr *syscall.ProcAttr) {
	for _, fd := range descriptor.Inherited() {
		unix.CloseOnExec(fd)
		if fd >= len(attr.Files) {
			attr.Files = append(attr.Files, slices.Repeat([]uintptr{descriptor.Closed}, fd+1-len(attr.Files))...)
		}
		if attr.Files[fd] == descriptor.Closed {
			attr.Files[fd] = uintptr(fd)
		}
	}
}

// birth returns the holder's attributes. Only where it must does it get a user namespace, in which sudo cannot work.
func birth() *syscall.SysProcAttr {
	sys := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWIPC}
	needed := []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE}
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) // a failure leaves none
	has := func(wanted ...uintptr) bool {
		return os.Geteuid() == 0 && !slices.ContainsFunc(wanted, func(c uintptr) bool { return sets[0].Effective&(1<<c) == 0 })
	}
	switch {
	case has(needed...):
		return sys
	case has(unix.CAP_SETUID, unix.CAP_SETGID): // as in a container
		sys.UidMappings, sys.GidMappings = allIDs("/proc/self/uid_map"), allIDs("/proc/self/gid_map")
		allowed, _ := os.ReadFile("/proc/self/setgroups")
		sys.GidMappingsEnableSetgroups = string(allowed) == "allow\n"
	default:
		sys.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		sys.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	}
	sys.Cloneflags, sys.AmbientCaps = sys.Cloneflags|unix.CLONE_NEWUSER, needed
	return sys
}

// allIDs maps each ID that this process's namespace has to itself.
func allIDs(file string) (mappings []syscall.SysProcIDMap) {
	table, _ := os.ReadFile(file) // with none, the start fails
	for fields := strings.Fields(string(table)); len(fields) >= 3; fields = fields[3:] {
		first, _ := strconv.Atoi(fields[0])
		count, _ := strconv.Atoi(fields[2]) // or as many as an int holds
		mappings = append(mappings, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: count})
	}
	return mappings
}

// Spawner returns the way to start a child in the namespaces, and in group unless that
// is empty. With no holder the child has the caller's namespaces.
func (h *Holder) Spawner(group cgroup.Group) helper.Spawn {
	if h == nil && group == "" {
		return syscall.ForkExec
	} else if h == nil {
		return group.StartProcess
	}
	return func(path string, argv []string, attr *syscall.ProcAttr) (_ int, err error) {
		spawn := &wire.Child{Dir: attr.Dir, Sys: attr.Sys, Cgroup: string(group), Files: make([]*os.File, len(attr.Files))}
		defer spawn.Close()
		for i, fd := range attr.Files {
			if fd == descriptor.Closed {
				continue
			}
			if spawn.Files[i], err = descriptor.Copy(int(fd), "file"); err != nil {
				return 0, err
			}
		}
		if attr.Sys != nil && attr.Sys.Foreground {
			if spawn.Terminal, err = descriptor.Copy(attr.Sys.Ctty, "terminal"); err != nil {
				return 0, err
			}
		}
		switch reply, err := h.ask(wire.Order{Path: path, Argv: argv, Env: attr.Env, Child: spawn}); {
		case err != nil:
			return 0, errors.New("the holder of its namespaces has died")
		case reply.Failed == nil:
			return reply.Forked, nil
		case reply.Failed.Stage == wire.Executing:
			return 0, reply.Failed.Errno
		default:
			return 0, reply.Failed
		}
	}
}

func (h *Holder) ask(order wire.Order) (wire.Reply, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.conn.Send(order); err != nil {
		return wire.Reply{}, err
	}
	return h.conn.Receive()
}

// Launched has the holder leave the session and the directory that the leader was to inherit.
func (h *Holder) Launched() {
	if h != nil {
		_, _ = h.ask(wire.Order{}) // its death is noticed as any companion's is
	}
}

// Close lets go of the holder, which ends as a companion does.
func (h *Holder) Close() {
	if h != nil && h.conn != nil {
		h.conn.Close()
		h.offers.Close()
	}
}
