//go:build unix

package pgroup

import (
	"errors"
	"slices"
	"testing"

	"github.com/contain/contain/internal/sys/proc"
)

// These tests use made-up process tables, for what real processes cannot be made
// to do on demand: reuse a PID, race with a count, or have macOS's serial numbers.
// Only Take is called, which signals nobody.

const (
	shell, host, supervisor, leader = 10, 20, 30, 100
	launched                        = 1000 // the leader's birth
)

type fake struct {
	proc.Info
	marked    bool
	unsettled int // readings of its environment that fail
}

func process(pid, parent, group, session int) *fake {
	return &fake{Info: proc.Info{ID: proc.ID{PID: pid, Birth: launched + 1}, Parent: parent, Group: group, Session: session}}
}

func daemon(pid int) *fake { return process(pid, 1, pid, pid) }

func (f *fake) born(at uint64) *fake { f.Birth = at; return f }
func (f *fake) mark() *fake          { f.marked = true; return f }
func (f *fake) dead() *fake          { f.State = proc.Zombie; return f }

func (f *fake) serials(own, parent uint64) *fake {
	f.Serial, f.ParentSerial = own, parent
	return f
}

func livingLeader() *fake { return process(leader, supervisor, leader, shell).born(launched) }

// world returns a census whose listings are the given ones, and then the last for ever.
func world(listings ...[]*fake) *census {
	c := newCensus(proc.ID{PID: leader, Birth: launched}, "m", shell)
	c.self = supervisor
	var current []*fake
	find := func(pid int) *fake {
		if i := slices.IndexFunc(current, func(f *fake) bool { return f.PID == pid }); i >= 0 {
			return current[i]
		}
		return nil
	}
	c.list = func() (table proc.Table, _ error) {
		current = append([]*fake{
			process(1, 0, 1, 1).born(1), process(5, 1, 5, 5).born(2), // init, and a subreaper
			process(shell, 5, shell, shell).born(3),
			process(host, shell, host, shell).born(4),
			process(supervisor, host, supervisor, shell).born(5),
		}, listings[0]...)
		if len(listings) > 1 {
			listings = listings[1:]
		}
		for _, f := range current {
			table.PIDs = append(table.PIDs, f.PID)
		}
		table.Find = func(pid int) (proc.Info, bool) {
			if f := find(pid); f != nil {
				return f.Info, true
			}
			return proc.Info{}, false
		}
		return table, nil
	}
	c.environ = func(id proc.ID) ([]string, error) {
		switch f := find(id.PID); {
		case f.unsettled > 0:
			f.unsettled--
			return nil, proc.ErrUnsettled
		case f.marked:
			return marked(nil, "m"), nil
		default:
			return marked(nil, "another"), nil
		}
	}
	return c
}

func expect(t *testing.T, c *census, want ...int) {
	t.Helper()
	members, err := c.Take()
	var got []int
	for _, p := range members {
		got = append(got, p.PID)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("the members are %v (%v), want %v", got, err, want)
	}
}

func TestMembership(t *testing.T) {
	inExec := daemon(101).mark()
	inExec.unsettled = 2
	for name, test := range map[string]struct {
		table []*fake
		want  []int
	}{
		"descendants, parents first, after PIDs wrap": {[]*fake{livingLeader(), process(60, leader, 60, 60), process(50, 60, 50, 60)}, []int{leader, 60, 50}},
		"orphan in the dead leader's group":           {[]*fake{livingLeader().dead(), process(101, 1, leader, shell)}, []int{101}},
		"orphan in a member's session":                {[]*fake{livingLeader(), process(101, leader, 101, 101), process(103, 1, 102, 101)}, []int{leader, 101, 103}},
		"marked orphan and its child":                 {[]*fake{daemon(101).mark(), process(102, 101, 102, 102)}, []int{101, 102}},
		"marked orphan of a subreaper above us":       {[]*fake{process(101, 5, 101, 101).mark()}, []int{101}},
		"marked child of an unmarked orphan":          {[]*fake{daemon(101), process(102, 101, 101, 101).mark()}, []int{102}},
		"marked orphan in the middle of an exec":      {[]*fake{inExec}, []int{101}},
		"orphan that remembers its parent":            {[]*fake{livingLeader().dead().serials(7, 6), daemon(101).serials(8, 7), daemon(102).serials(9, 1)}, []int{101}},
		"group whose leader init has reaped":          {[]*fake{process(101, 1, leader, shell)}, []int{101}},

		"another workload's orphan":               {[]*fake{daemon(101)}, nil},
		"neighbour in a shared group":             {[]*fake{process(leader, supervisor, host, shell).born(launched), process(101, shell, host, shell)}, []int{leader}},
		"leader's successor, and its group":       {[]*fake{process(leader, shell, leader, shell), process(101, leader, leader, shell)}, nil},
		"group of the leader's dead successor":    {[]*fake{process(101, 1, leader, leader)}, nil},
		"child of the leader's predecessor":       {[]*fake{livingLeader(), process(50, leader, 50, 50).born(9)}, []int{leader}},
		"old daemon's child, given the mark":      {[]*fake{daemon(50).born(9), process(101, 50, 101, 101).mark()}, nil},
		"launchd's application, given the mark":   {[]*fake{process(101, 1, 101, 1).mark()}, nil},
		"parents in a cycle, from stale readings": {[]*fake{process(101, 102, 101, 101), process(102, 101, 102, 102)}, nil},
	} {
		t.Run(name, func(t *testing.T) { expect(t, world(test.table), test.want...) })
	}
}

func TestMemberIsRememberedButNotItsSuccessor(t *testing.T) {
	first := []*fake{livingLeader(), process(101, leader, 101, 101), process(102, leader, 102, 102)}
	c := world(first, first, []*fake{livingLeader().dead(), daemon(101), daemon(102).born(launched + 9)})
	expect(t, c, leader, 101, 102)
	expect(t, c, 101)
}

func TestCountFollowsAProcessThatKeepsForking(t *testing.T) {
	expect(t, world([]*fake{daemon(101).dead()}, []*fake{daemon(102).dead()}, []*fake{daemon(103).mark()}), 103)
}

func TestUnreadableTableIsNotAnEmptyOne(t *testing.T) {
	c, failure := world(nil), errors.New("no table")
	c.list = func() (proc.Table, error) { return proc.Table{}, failure }
	if _, err := c.Take(); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}
