package contain

import (
	"os"
	"syscall"

	"golang.org/x/sys/windows"

	"github.com/contain/contain/internal/console"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/terminal"
	"github.com/contain/contain/report"
)

// becomeWrapper is the part of [Cmd.Wrapper] that must precede the supervisor.
func (r *run) becomeWrapper() {
	r.terminal = terminal.OpenControlling()
	r.cleanups = append(r.cleanups, r.terminal.Close)
	r.whenStarted = append(r.whenStarted, func() {
		if r.cmd.Stdin == os.Stdin {
			giveUp(&os.Stdin, windows.STD_INPUT_HANDLE)
		}
		if r.cmd.Stdout == os.Stdout {
			giveUp(&os.Stdout, windows.STD_OUTPUT_HANDLE)
		}
	})
	r.amendments = append(r.amendments, func(result *Result) {
		if result.Reason != report.Exit && !result.Kept {
			r.terminal.Repair()
		}
	})
}

// giveUp lets a pipe end when the workload closes it, as it would with no wrapper.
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

// catchSignals has a wrapper act on console events from before the launch until
// it exits, so that none can come between a workload and its report.
func (r *run) catchSignals() error {
	if !r.cmd.Wrapper {
		return nil
	}
	started := make(chan struct{})
	r.whenStarted = append(r.whenStarted, func() { close(started) })
	passOn := func(event uint32) {
		select {
		case <-started:
			if event != windows.CTRL_C_EVENT || !r.typedAtLeader() {
				_ = r.stop(lease.Stop{Reason: report.Canceled}) // it may have just ended
			}
		case <-r.done:
		}
	}
	return console.Handle(func(event uint32) {
		go passOn(event)
		if event != windows.CTRL_C_EVENT && event != windows.CTRL_BREAK_EVENT {
			<-r.done // the console is closing, and a return would end this process
		}
	})
}

// typedAtLeader reports whether Ctrl-C has reached a living leader by itself.
// Once the leader has gone, the key must still end the wait.
func (r *run) typedAtLeader() bool {
	deaf := r.start.Sys.CreationFlags&(console.Private|windows.CREATE_NEW_PROCESS_GROUP) != 0
	return r.start.Inheritance.SharedGroup && !deaf && r.cmd.Process.Signal(syscall.Signal(0)) == nil
}
