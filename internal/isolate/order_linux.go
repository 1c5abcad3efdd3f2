package isolate

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/descriptor"
)

// An order is what the supervisor tells the helper. Both are one executable,
// so neither it nor the answer needs a version.
type order struct {
	Plan
	UserNamespace bool

	Path      string // empty for a trial
	Argv, Env []string

	Credential               *syscall.Credential
	Setsid, Setpgid, Setctty bool
	Ctty                     int

	Streams [3]bool // which of the standard streams are open
	Ruleset bool    // a ruleset follows the streams
}

// transcribe writes the order to w or reads it from w, so one list of fields serves both.
func (o *order) transcribe(w *words) {
	w.flags(&o.PIDNamespace, &o.ListenPID, &o.UserNamespace, &o.Setsid, &o.Setpgid, &o.Setctty, &o.Ruleset)
	w.flags(&o.Streams[0], &o.Streams[1], &o.Streams[2])
	number(w, &o.Ctty)
	w.text(&o.Path)
	w.text(&o.Program)
	number(w, &o.ProgramFD)
	list(w, &o.Argv, w.text)
	list(w, &o.Env, w.text)
	optional(w, &o.Credential, func(c *syscall.Credential) {
		number(w, &c.Uid)
		number(w, &c.Gid)
		list(w, &c.Groups, func(gid *uint32) { number(w, gid) })
		w.flags(&c.NoSetGroups)
	})
	optional(w, &o.Sandbox, func(s *Sandbox) {
		w.text(&s.Dir)
		w.flags(&s.NetworkNamespace, &s.Filter.Enabled, &s.Filter.Internet, &s.Filter.UnixSockets, &s.Filter.Connect)
		number(w, &s.Handled)
		list(w, &s.Mounts, func(m *Mount) {
			number(w, &m.Kind)
			w.text(&m.Target)
			w.text(&m.Source)
		})
		list(w, &s.Grants, func(g *Grant) {
			w.text(&g.Path)
			number(w, &g.Access)
		})
	})
}

// send writes the order's length with the descriptors, and then the order.
func (o order) send(socket *os.File, files []uintptr) error {
	var fds []int
	for i := range o.Streams {
		if o.Streams[i] = i < len(files) && files[i] != descriptor.Closed; o.Streams[i] {
			fds = append(fds, int(files[i]))
		}
	}
	if o.Ruleset = o.Sandbox != nil && o.Sandbox.Ruleset != nil; o.Ruleset {
		fds = append(fds, int(o.Sandbox.Ruleset.Fd()))
	}
	var w words
	o.transcribe(&w)
	length := binary.NativeEndian.AppendUint32(nil, uint32(len(w.written)))
	if err := unix.Sendmsg(int(socket.Fd()), length, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL); err != nil {
		return err
	}
	_, err := socket.Write(w.written)
	return err
}

var errGarbled = errors.New("the isolation helper's order is incomplete")

// receive reads an order, and puts its streams in place as descriptors 0 to 2.
func receive(socket *os.File) (*order, error) {
	length, control := make([]byte, 4), make([]byte, unix.CmsgSpace(4*4))
	_, n, _, _, err := unix.Recvmsg(int(socket.Fd()), length, control, unix.MSG_CMSG_CLOEXEC|unix.MSG_WAITALL)
	if err != nil {
		return nil, os.NewSyscallError("recvmsg", err)
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	body := make([]byte, binary.NativeEndian.Uint32(length))
	if _, err := io.ReadFull(socket, body); err != nil {
		return nil, err
	}
	o, err := parseOrder(string(body))
	if err != nil {
		return nil, err
	}
	for stream, open := range o.Streams {
		if !open {
			unix.CloseOnExec(stream)
			continue
		}
		if len(fds) == 0 || unix.Dup3(fds[0], stream, 0) != nil {
			return nil, errGarbled
		}
		unix.Close(fds[0])
		fds = fds[1:]
	}
	if o.Ruleset {
		if len(fds) == 0 {
			return nil, errGarbled
		}
		o.Sandbox.Ruleset = os.NewFile(uintptr(fds[0]), "ruleset")
	}
	return o, nil
}

func parseOrder(body string) (*order, error) {
	o, w := new(order), words{reading: true, unread: body}
	if o.transcribe(&w); w.garbled || w.unread != "" {
		return nil, errGarbled
	}
	return o, nil
}

// words is a sequence of NUL-terminated strings that is being written or read.
type words struct {
	written []byte
	unread  string
	reading bool
	garbled bool
}

func (w *words) text(s *string) {
	if !w.reading {
		w.written = append(append(w.written, *s...), 0)
		return
	}
	var found bool
	*s, w.unread, found = strings.Cut(w.unread, "\x00")
	w.garbled = w.garbled || !found
}

func (w *words) flags(flags ...*bool) {
	for _, flag := range flags {
		s := strconv.FormatBool(*flag)
		if w.text(&s); w.reading {
			*flag = s == "true"
		}
	}
}

func number[T ~int | ~uint32 | ~uint64](w *words, n *T) {
	s := strconv.FormatUint(uint64(*n), 10)
	if w.text(&s); w.reading {
		parsed, err := strconv.ParseUint(s, 10, 64)
		*n, w.garbled = T(parsed), w.garbled || err != nil
	}
}

func list[T any](w *words, items *[]T, each func(*T)) {
	n := uint64(len(*items))
	if number(w, &n); w.reading && n > 0 {
		if n > uint64(len(w.unread)) {
			w.garbled = true
			return
		}
		*items = make([]T, n)
	}
	for i := range *items {
		each(&(*items)[i])
	}
}

func optional[T any](w *words, p **T, fields func(*T)) {
	present := *p != nil
	if w.flags(&present); !present {
		return
	}
	if w.reading {
		*p = new(T)
	}
	fields(*p)
}

// An answer is what the helper tells the supervisor.
type answer struct {
	Kind  answerKind
	Value uint32
	Usage syscall.Rusage
}

type answerKind uint32

const (
	setupFailed answerKind = iota // the error's text follows
	execFailed                    // Value is the errno
	executing                     // the helper is about to become the leader
	forked                        // Value is the leader's PID inside the namespace
	changed                       // Value is the leader's wait status
)

func (a *answer) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(a)), unsafe.Sizeof(*a)) }

func readAnswer(socket *os.File) (a answer, err error) {
	_, err = io.ReadFull(socket, a.bytes())
	return a, err
}

func (a answer) write(socket *os.File) error {
	_, err := socket.Write(a.bytes())
	return err
}
