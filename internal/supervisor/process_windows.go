package supervisor

import (
	"cmp"
	"os"
	"runtime"
	"syscall"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/backend/native"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/console"
	"github.com/contain/contain/internal/wire"
)

// process is the real [system].
type process struct {
	unshielded  error
	leftConsole bool
}

func newProcess() *process { return &process{unshielded: console.Shield()} }

// standAlone has none to give: os/signal hears nothing here until every init function has returned.
func (p *process) standAlone(int) <-chan os.Signal { return nil }

func (p *process) launch(start *wire.Start) (backend.Tree, error) {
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
	t, err := native.Start(start, attr)
	runtime.KeepAlive(start)
	if err == nil && attr.Sys.CreationFlags&console.Private != 0 {
		console.Leave()
		p.leftConsole = true
	}
	return t, err
}

// startSuccessor is never given one on this system.
func (p *process) startSuccessor(*registry.Successor) {}

func (p *process) reusable() bool { return !p.leftConsole }

// continueHost does nothing: a host does not stop with its leader here.
func (p *process) continueHost() {}
