package supervisor

import (
	"cmp"
	"os"
	"runtime"
	"syscall"

	"github.com/contain/contain/internal/console"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/tree"
)

// process is the supervisor's own standing with the system.
type process struct {
	// terminated is never ready: os/signal hears nothing here until every init function has returned.
	terminated chan os.Signal

	unshielded  error
	leftConsole bool
}

func newProcess() *process { return &process{unshielded: console.Shield()} }

// standAlone does nothing: see terminated.
func (p *process) standAlone() {}

// launch starts the leader with what it would have inherited from the host.
func (p *process) launch(start *lease.Start) (tree.Tree, error) {
	if p.unshielded != nil {
		return nil, p.unshielded
	}
	// Leading a new process group made this process deaf to Ctrl-C. The leader
	// inherits the group and, once this is undone, still hears the keyboard.
	console.IgnoreCtrlC(!start.Inheritance.SharedGroup)

	attr := &syscall.ProcAttr{Dir: start.Dir, Env: start.Env, Sys: cmp.Or(start.Sys, &syscall.SysProcAttr{})}
	if token := start.Inheritance.Token; token != nil {
		defer token.Close()
		attr.Sys.Token = syscall.Token(token.Fd())
	}
	for _, file := range start.Files {
		attr.Files = append(attr.Files, file.Fd())
	}
	t, err := tree.Start(start, attr)
	runtime.KeepAlive(start)
	if err == nil && attr.Sys.CreationFlags&console.Private != 0 {
		console.Leave()
		p.leftConsole = true
	}
	return t, err
}

// reusable reports whether another leader would find things as the first did.
func (p *process) reusable() bool { return !p.leftConsole }

// continueHost does nothing: a host does not stop with its leader here.
func (p *process) continueHost() {}
