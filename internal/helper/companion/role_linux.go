package companion

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
)

// A Service is the work of a companion, which goes on in goroutines of its own.
type Service interface {
	// Findings answers a question at once. See [Lists.Answer].
	Findings(question wire.Brief) wire.Findings
}

// A Parent is a companion's supervisor.
type Parent struct {
	conn *wire.Conn[wire.Findings, wire.Brief]
}

// Tell passes on findings unasked, so that they outlast a sudden death.
func (p Parent) Tell(findings wire.Findings) { _ = p.conn.Send(findings) } // a lost supervisor shows as the end of its messages

// Fail ends the companion, and puts err into the workload's result.
func (p Parent) Fail(err error) {
	p.Tell(wire.Findings{Failed: wire.Fail(wire.Supervising, err)})
	unix.Exit(125)
}

// Enter serves and exits, if this process was started in role. Call it from an init function.
func Enter(role string, begin func(*wire.Companion, Parent) (Service, error)) {
	if len(os.Args) == 0 || os.Args[0] != role {
		return
	}
	helper.Enter(role, func() error { return Serve(role, begin) })
}

// Serve makes this process a companion, and exits when that is over.
func Serve(role string, begin func(*wire.Companion, Parent) (Service, error)) error {
	helper.SetTitle(role)
	// These are sent to a whole service, or to an outer workload. This one still has its grace to live through.
	signals.Shield(unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGABRT)
	// Initialisation is locked to the main thread, which makes each wake-up dearer.
	go func() { helper.Exit(role, serve(begin)) }()
	select {}
}

func serve(begin func(*wire.Companion, Parent) (Service, error)) error {
	conn, err := wire.Inherit[wire.Findings, wire.Brief](true)
	if err != nil {
		return err
	}
	brief, err := conn.Receive()
	if err != nil || brief.Begin == nil {
		return err
	}
	service, err := begin(brief.Begin, Parent{conn})
	if err != nil {
		Parent{conn}.Fail(err)
	}
	for {
		question, err := conn.Receive()
		if err != nil {
			return err
		}
		findings := service.Findings(question)
		findings.Answer, findings.Command = question.Number, question.Command
		findings.Last = question.Finish && question.Command == 0 && !findings.Pending
		if err := conn.Send(findings); err != nil || findings.Last {
			return err
		}
	}
}
