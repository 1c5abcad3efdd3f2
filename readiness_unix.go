//go:build unix

package contain

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/ready"
	"github.com/contain/contain/internal/registry"
	"github.com/contain/contain/internal/sandbox"
	"github.com/contain/contain/report"
)

func (v *vigil) planNotify(want *Readiness) error {
	if !want.Notify {
		return nil
	}
	if box := v.cmd.Sandbox; box != nil && !slices.Contains(box.Waive, string(sandbox.UnixSockets)) && refusesUnixSockets() {
		return fmt.Errorf("sd_notify from a sandbox that refuses every Unix socket, as it must on this kernel: %w; wait for a line of output instead", errors.ErrUnsupported)
	}
	// A server that changes its user can still reach an abstract socket. A sandboxed one cannot.
	address := "@contain-" + registry.NewID()
	if runtime.GOOS != "linux" || v.cmd.Sandbox != nil {
		dir, err := v.makeTempDir()
		if err != nil {
			return err
		}
		address = dir + "/ready"
	}
	socket, err := ready.ListenNotify(address, v.isMember)
	if err != nil {
		return fmt.Errorf("listen for sd_notify: %w", err)
	}
	v.setenv("NOTIFY_SOCKET", address)
	v.start.Naming.Notify = socket.File
	v.probes = append(v.probes, socket.Probe)
	v.cleanups = append(v.cleanups, func() { socket.File.Close() })
	return nil
}

func refusesUnixSockets() bool {
	host, ok := sandbox.Probe()
	return ok && sandbox.Decide(host, sandbox.Policy{}, nil).Filter.UnixSockets
}

func (v *vigil) isMember(pid int) bool {
	answer, err := v.ask(lease.Request{Inspect: &lease.Inspect{Members: true}})
	return err == nil && slices.ContainsFunc(answer.Members, func(member report.Process) bool { return member.PID == pid })
}
