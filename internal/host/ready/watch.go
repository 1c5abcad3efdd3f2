package ready

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/report"
)

// Members lists a workload's processes.
type Members func() ([]report.Process, error)

// seesPorts says whether readiness goes by the ports that a supervisor lists for
// its members. One on Windows lists them too, but only for showing.
const seesPorts = runtime.GOOS == "linux"

// A Watch looks for every condition of readiness.
type Watch struct {
	// Tap, if not nil, returns a writer that must see one stream of output.
	Tap func() io.Writer
	// Notify, if not nil, is the socket for sd_notify messages.
	Notify *os.File

	members Members
	probes  []Probe
	ctx     context.Context
	giveUp  context.CancelFunc
	over    chan struct{}
	missing error
}

// A Network is a sandbox's own.
type Network interface {
	// Inside returns the port inside that the caller means, who may name a published one by its number outside.
	Inside(port int) int
	// Dial connects to a port on its loopback.
	Dial(ctx context.Context, port int) (net.Conn, error)
}

// New checks spec. notifyAddress is where to listen for sd_notify, if that is
// wanted. network is nil for a workload on the machine's.
func New(spec config.Readiness, members Members, notifyAddress string, network Network) (*Watch, error) {
	w := &Watch{members: members, over: make(chan struct{})}
	var ports Ports
	if seesPorts {
		ports = w.ports
	}
	for _, port := range spec.Ports {
		if !seesPorts {
			return nil, remedy.For(fmt.Errorf("telling whose port is open needs Linux: %w", errors.ErrUnsupported), "wait for a URL or a line of output instead")
		}
		if network != nil {
			port = network.Inside(port)
		}
		w.probes = append(w.probes, Port(port, ports))
	}
	if spec.HTTP != "" {
		probe, err := HTTP(spec.HTTP, ports, network)
		if err != nil {
			return nil, err
		}
		w.probes = append(w.probes, probe)
	}
	if spec.Log != "" {
		pattern, err := regexp.Compile(spec.Log)
		if err != nil {
			return nil, err
		}
		lines := NewLines(pattern)
		w.probes, w.Tap = append(w.probes, lines.Probe), lines.Stream
	}
	if spec.Notify {
		if err := w.listen(notifyAddress); err != nil {
			return nil, fmt.Errorf("listen for sd_notify: %w", err)
		}
	}
	w.ctx, w.giveUp = context.WithCancel(context.Background())
	return w, nil
}

// Attempt adds a condition, which holds once run succeeds. Call it before [Watch.Run].
func (w *Watch) Attempt(run Probe) {
	const shortest = 50 * time.Millisecond // each attempt starts processes
	w.probes = append(w.probes, pollAfter(shortest, run))
}

func (w *Watch) ports(context.Context) (ports []int, err error) {
	members, err := w.members()
	for _, member := range members {
		ports = append(ports, member.Ports...)
	}
	slices.Sort(ports)
	return slices.Compact(ports), err
}

// Run looks until every condition is met, and then calls met, or until GiveUp.
func (w *Watch) Run(met func() error) {
	defer close(w.over)
	// Side by side, since a workload may wait to be heard by one before it satisfies another.
	outcomes := make([]error, len(w.probes))
	var probing sync.WaitGroup
	for i, probe := range w.probes {
		probing.Go(func() { outcomes[i] = probe(w.ctx) })
	}
	probing.Wait()
	if w.missing = cmp.Or(outcomes...); w.missing == nil {
		w.missing = met()
	}
}

// GiveUp has Run take a last look at what it has been sent.
func (w *Watch) GiveUp() { w.giveUp() }

// Over is closed when Run has returned.
func (w *Watch) Over() <-chan struct{} { return w.over }

// Missing says, once Run has returned, what was not met.
func (w *Watch) Missing() error { return w.missing }
