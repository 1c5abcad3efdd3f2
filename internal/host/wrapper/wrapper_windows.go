package wrapper

import (
	"os"
	"syscall"

	"golang.org/x/sys/windows"

	"github.com/contain/contain/internal/sys/console"

	"github.com/contain/contain/internal/sys/terminal"
	"github.com/contain/contain/internal/wire"
)

// Withhold has nothing to do: a workload inherits only the handles that are named for it.
func Withhold(int) {}

func giveUpDescriptors(stdin, stdout bool) {
	if stdin {
		giveUp(&os.Stdin, windows.STD_INPUT_HANDLE)
	}
	if stdout {
		giveUp(&os.Stdout, windows.STD_OUTPUT_HANDLE)
	}
}

func giveUp(stream **os.File, which uint32) {
	handle, _ := windows.GetStdHandle(which)
	stderr, _ := windows.GetStdHandle(windows.STD_ERROR_HANDLE)
	if kind, _ := windows.GetFileType(handle); kind != windows.FILE_TYPE_PIPE || handle == stderr {
		return
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return // it then ends with the workload
	}
	_ = windows.SetStdHandle(which, windows.Handle(null.Fd()))
	(*stream).Close()
	*stream = null
}

// Catch has the wrapper act on console events from now on. Call it just before the launch.
func (w *Wrapper) Catch(plan *wire.Start, _ *terminal.PTY) error {
	w.plan, w.terminal = plan, terminal.OpenControlling()
	return console.Handle(func(event uint32) {
		go w.passOn(event)
		if event != windows.CTRL_C_EVENT && event != windows.CTRL_BREAK_EVENT {
			<-w.closed // the console is closing, and a return would end this process
		}
	})
}

// passOn leaves a Ctrl-C to a living leader that has heard it. Once the leader
// has gone, the key must still end the wait.
func (w *Wrapper) passOn(event uint32) {
	<-w.started
	deaf := w.plan.Sys.CreationFlags&(console.Private|windows.CREATE_NEW_PROCESS_GROUP) != 0
	if event != windows.CTRL_C_EVENT || !w.plan.Inheritance.SharedGroup || deaf || !w.leaderLives() {
		_ = w.workload.Stop(0) // it may have just ended
	}
}

// hasNeighbours cannot tell: there are no jobs in the shell's sense here.
func hasNeighbours() bool { return false }

// Mirror does nothing: a leader does not stop here.
func (*Wrapper) Mirror(syscall.Signal) {}
