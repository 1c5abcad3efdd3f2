package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"

	"github.com/contain/contain/internal/host/network"
	"github.com/contain/contain/internal/host/ready"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/report"
)

// planNetwork follows the plan of a sandbox.
func (p *plan) planNetwork() (err error) {
	if p.Sandbox.HostNetwork {
		return nil
	}
	spec := network.Spec{Allow: p.Sandbox.AllowHosts, Publish: p.Sandbox.Publish}
	if p.Ready != nil {
		spec.ReadyPorts, spec.ReadyURL = p.Ready.Ports, p.Ready.HTTP
	}
	if p.network, err = network.Plan(&p.Start, spec); errors.Is(err, syscall.EADDRINUSE) && p.hasNamesake() {
		return fmt.Errorf("cannot register %s: %w", p.Start.Naming.Name, registry.ErrNameInUse) // another port would not help
	}
	return err
}

func (p *plan) hasNamesake() (live bool) {
	_ = registry.With(p.Start.Naming.Name, func(entry registry.Entry) error { // it fails if there is none
		live = entry.Live()
		return nil
	})
	return live
}

// readinessNetwork is nil unless the workload has a network of its own.
func (p *plan) readinessNetwork() ready.Network {
	if p.Sandbox == nil || p.Sandbox.HostNetwork {
		return nil
	}
	return sandboxNetwork{p}
}

// A sandboxNetwork can be dialled once the plan is complete.
type sandboxNetwork struct{ *plan }

func (n sandboxNetwork) Dial(ctx context.Context, port int) (net.Conn, error) {
	return n.network.Dial(ctx, port)
}

func (n sandboxNetwork) Inside(port int) int {
	published := n.Sandbox.Publish
	i := slices.IndexFunc(published, func(p report.PublishedPort) bool { return p.Outside == port })
	if i < 0 || slices.ContainsFunc(published, func(p report.PublishedPort) bool { return p.Inside == port }) {
		return port
	}
	return published[i].Inside
}
