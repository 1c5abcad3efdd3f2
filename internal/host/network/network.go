// Package network is the host's part in a sandbox's network: it checks the
// settings, takes the published ports, and plans the gateway.
package network

import (
	"github.com/contain/contain/report"
)

// MaxPublished is the most ports that a sandbox may publish.
const MaxPublished = 256

// A Spec is what a sandbox with a network of its own is to have.
type Spec struct {
	Allow   []string
	Publish []report.PublishedPort

	ReadyPorts []int
	ReadyURL   string
}
