package gateway

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contain/contain/internal/helper/companion"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const (
	// maxAccounts is how many hosts are counted apart. Later ones go under their pattern.
	maxAccounts = 256
	// tellDelay is how old the supervisor's copy of the findings may be.
	tellDelay = 250 * time.Millisecond
)

// A tally keeps what goes into the report.
type tally struct {
	changed chan struct{}
	telling sync.Mutex // keeps an older copy from reaching the supervisor after a newer

	audit func(report.Event) // nil if there is no event log

	mu       sync.Mutex
	verdicts map[verdict]bool // that the audit trail has had
	lists    companion.Lists
	accounts []*account
}

// An account is the traffic with one port of one host.
type account struct {
	report.Traffic // under the tally's lock, and without its bytes
	sent, received atomic.Uint64
}

type verdict struct {
	kind report.EventKind
	host string
}

func newTally() *tally {
	return &tally{changed: make(chan struct{}, 1), verdicts: map[verdict]bool{}}
}

// record adds to the audit trail.
func (l *tally) record(event report.Event) {
	if l.audit != nil {
		l.audit(event)
	}
}

// recordVerdict does so unless it would repeat itself.
func (l *tally) recordVerdict(kind report.EventKind, host string) {
	if l.audit == nil {
		return
	}
	l.mu.Lock()
	known := l.verdicts[verdict{kind, host}]
	if len(l.verdicts) >= maxListeners {
		clear(l.verdicts)
	}
	l.verdicts[verdict{kind, host}] = true
	l.mu.Unlock()
	if !known {
		l.audit(report.Event{Kind: kind, Host: host})
	}
}

func (l *tally) forgetVerdicts() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.verdicts)
}

// change runs f under the lock, and sees to it that the supervisor is told.
func (l *tally) change(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
	if len(l.changed) == 0 {
		l.changed <- struct{}{}
	}
}

// keepTelling passes on the findings soon after they change, so that they outlast the gateway.
func (l *tally) keepTelling(tell func(wire.Findings)) {
	for range l.changed {
		time.Sleep(tellDelay)
		l.telling.Lock()
		tell(l.copy(wire.Brief{}, false))
		l.telling.Unlock()
	}
}

// longestTarget is more than any host and port.
const longestTarget = 300

// deny counts the refusal of a host. An empty remedy is none.
func (l *tally) deny(target, remedy string, count int) {
	l.recordVerdict(report.EventHostRefused, target[:min(len(target), longestTarget)])
	l.list(report.AccessConnect, target, remedy, count)
}

func (l *tally) list(kind report.Access, target, remedy string, count int) {
	denial := report.Denial{Kind: kind, Target: target[:min(len(target), longestTarget)], Count: count}
	if remedy != "" {
		denial.Remedy = &remedy
	}
	l.change(func() {
		for list := range l.lists.All() {
			list.Deny(denial)
		}
	})
}

func (l *tally) lose(began time.Time, text string) { l.change(func() { l.lists.Lose(began, text) }) }

func (l *tally) began(command int) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lists.Began(command)
}

func (l *tally) connected(a *account) { l.change(func() { a.Connections++ }) }

func (l *tally) fail(a *account, err error, count int) {
	l.change(func() { a.Failures, a.Error = a.Failures+count, new(err.Error()) })
}

// account returns that of an allowed port.
func (g *gateway) account(host string, port int) *account {
	l := g.tally
	l.mu.Lock()
	defer l.mu.Unlock()
	isIt := func(a *account) bool { return a.Host == host && a.Port == port }
	i := slices.IndexFunc(l.accounts, isIt)
	if i < 0 && len(l.accounts) >= maxAccounts {
		allowing, _ := g.rules.now().Find(host, port)
		host = allowing.Host
		i = slices.IndexFunc(l.accounts, isIt)
	}
	if i < 0 {
		i, l.accounts = len(l.accounts), append(l.accounts, &account{Traffic: report.Traffic{Host: host, Port: port}})
	}
	return l.accounts[i]
}

func (l *tally) findings(question wire.Brief, pending bool) wire.Findings {
	l.telling.Lock()
	defer l.telling.Unlock()
	return l.copy(question, pending)
}

func (l *tally) copy(question wire.Brief, pending bool) wire.Findings {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.lists.Answer(question, pending)
	f.Hosts = []report.Traffic{}
	for i := range f.Denied {
		f.Denied[i].Count = max(f.Denied[i].Count, 1) // it was looked up for no IPv4 address
	}
	for _, a := range l.accounts {
		traffic := a.Traffic
		traffic.Sent, traffic.Received = a.sent.Load(), a.received.Load()
		f.Hosts = append(f.Hosts, traffic)
	}
	return f
}
