package gauntlet

import (
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// A Config says how to run the gauntlet.
type Config struct {
	Flags        []string       // for "contain run"
	Backend      report.Backend // that the report must name
	Unprivileged bool
	Endings      []Ending // nil means [Endings]

	// Host stands in for contain. Unlike contain, it need not adopt orphans, so
	// when its supervisor is killed they may take a moment to be reaped.
	Host string

	// Leaks lists, by name, the cells that this back end cannot hold. They must leak.
	Leaks func(escape, ending string) bool

	hardship *Hardship // see [RunHard]
}

// An Ending is one way in which a workload ends.
type Ending struct {
	Name   string
	Reason report.Reason // in the report; empty if nobody is left to write one
	Status int           // of contain; -N is death by signal N
	Act    func(*Cell)   // nil waits for the timeout

	// KillsHost says that contain cannot wait for the workload.
	KillsHost bool
	// KeepsCgroup says that nobody is left to remove the cgroup.
	KeepsCgroup bool
}

// Endings are the endings that every back end faces.
var Endings = []Ending{
	{Name: "leader_exits", Reason: report.Exit, Status: 7, Act: func(c *Cell) { c.observer.Tell("exit") }},
	{Name: "term_contain", Reason: report.Canceled, Status: -int(syscall.SIGTERM), Act: func(c *Cell) { c.Host.Signal(syscall.SIGTERM) }},
	{Name: "kill_contain", Reason: report.LeaseLost, Status: -int(syscall.SIGKILL), KillsHost: true, Act: func(c *Cell) { c.Host.Kill() }},
	{Name: "kill_group", Reason: report.LeaseLost, Status: -int(syscall.SIGKILL), KillsHost: true, Act: (*Cell).killGroup},
	{Name: "kill_supervisor", Reason: report.SupervisorLost, Status: 125, Act: func(c *Cell) { c.Supervisor.Kill() }},
	{Name: "timeout", Reason: report.Timeout, Status: 124},
}

// ready is the part of each script at which the escape is complete. The lock is
// inherited, so it proves life and death even of processes too quick to list.
const ready = "lock lock publish escapee"

// escapes are what the leader does, as scripts for the fixture.
var escapes = []struct{ name, script string }{
	{"plain", "child [ " + ready + " hang ]"},
	{"ignores_term", "child [ ignore TERM " + ready + " hang ]"},
	{"nohup", "child [ ignore HUP " + ready + " hang ]"},
	{"own_group", "child [ setpgid " + ready + " hang ]"},
	{"setsid", "detached [ " + ready + " hang ]"},
	{"daemon", "call [ daemon [ " + ready + " hang ] ]"},
	{"stopped", "child [ " + ready + " raise STOP hang ]"},
	{"spawner", "child [ ignore TERM detached [ hang ] " + ready + " repeat 40 [ detached [ hang ] pause 50ms ] hang ]"},
	{"forks_on_term", "child [ on TERM [ detached [ hang ] exit 0 ] " + ready + " hang ]"},
	{"hopper", "detached [ " + ready + " hop ]"},
	{"headless", "detached [ behead " + ready + " hang ]"},
	{"subreaper", "detached [ subreaper call [ detached [ " + ready + " hang ] ] hang ]"},
}

// Run runs the gauntlet, each ending's cells side by side.
func Run(t *testing.T, config Config) {
	t.Helper()
	if config.Endings == nil {
		config.Endings = Endings
	}
	testbed.Contain(t) // built now, so that no cell's clock includes it
	testbed.Fixture(t)

	// A timeout must not come before its cell is set up, however slow the machine.
	var mu sync.Mutex
	timeout := 3 * time.Second
	// Under emulation, a dozen cells would starve each other past every grace.
	turns := make(chan struct{}, len(escapes))
	if testbed.Current() == testbed.VM {
		turns = make(chan struct{}, 3)
	}
	for _, ending := range config.Endings {
		t.Run(ending.Name, func(t *testing.T) {
			var cells sync.WaitGroup
			allowed := timeout
			// Not before a cell is ready, so that others are starved no longer than need be.
			busy := sync.OnceFunc(func() { testbed.Busy(t) })
			for _, escape := range escapes {
				cells.Go(func() {
					turns <- struct{}{}
					defer func() { <-turns }()
					t.Run(escape.name, func(t *testing.T) {
						began := time.Now()
						cell := setUp(t, config, ending, escape.name, escape.script, allowed)
						if hardship := config.hardship; hardship != nil {
							hardship.impose(cell)
							if hardship.busy {
								busy()
							}
						}
						mu.Lock()
						timeout = min(max(timeout, 3*time.Since(began)), time.Minute) // within a fixture's life
						mu.Unlock()
						cell.end(ending, config.Leaks != nil && config.Leaks(escape.name, ending.Name))
					})
				})
			}
			cells.Wait()
		})
	}
}
