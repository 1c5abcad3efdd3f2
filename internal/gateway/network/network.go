// Package network is the host's part in a sandbox's network: it checks the
// settings, takes the published ports, and plans the gateway.
package network

import (
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// MaxPublished is the most ports that a sandbox may publish.
const MaxPublished = 256

// Planned is a network's part in a workload's plan.
type Planned struct {
	Inside    *wire.Network // for the sandbox's init; nil if it has nothing to do
	Gateway   *wire.Gateway // nil if there is none
	Published []report.PublishedPort
	Host      *Network
}
