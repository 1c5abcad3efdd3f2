//go:build unix

package supervisor

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/supervisor/keeper"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// keeperPatience is how long a keeper may take to read a message.
const keeperPatience = 30 * time.Second

// entrust gives the keeper all that it needs to end the workload, and returns when it has that.
// From then on each guards the other, as host and supervisor did. It is called on the disk's queue.
func (w *workload) entrust(to *wire.Keeper, c *wire.Handover) {
	defer to.Conn.Close()
	conn, err := keeper.Connect(to.Conn)
	if err != nil {
		go w.keeperLost()
		return
	}
	self, _ := proc.Find(os.Getpid()) // these serve only to find others by
	other, _ := proc.Find(to.PID)
	c.Supervisor = wire.Started{PID: self.PID, Birth: self.Birth}
	if n := &w.naming; n.claim != nil {
		c.Naming = wire.Naming{StateDir: n.config.StateDir, Name: n.config.Name, ID: n.config.ID}
		c.NameLock, c.Socket = n.claim.Share()
		n.record.Keeper = registry.Holder{PID: other.PID, Birth: other.Birth}
		_ = n.claim.Update(n.record)
	}
	w.naming.dismissKeeper = func() {
		_ = patiently(func() error { return conn.Send(wire.Request{Acknowledge: true}) }) // it may be dead
	}
	err = patiently(func() error {
		unsent := conn.Send(wire.Request{Handover: c})
		if unsent != nil {
			return unsent
		}
		notice, err := conn.Receive()
		if notice.Answer == nil {
			return cmp.Or(err, wire.ErrProtocol)
		}
		return nil
	})
	go func() {
		if err == nil {
			_, _ = conn.Receive() // it says nothing more
		}
		w.keeperLost()
	}()
}

func patiently(exchange func() error) error {
	done := make(chan error, 1)
	go func() { done <- exchange() }()
	select {
	case err := <-done:
		return err
	case <-time.After(keeperPatience):
		return errors.New("the keeper does not answer")
	}
}

func (w *workload) keeperLost() { w.post(func() { w.machine.Stop(report.LeaseLost) }) }
