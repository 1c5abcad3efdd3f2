package place

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/backend/linux"
	"github.com/contain/contain/internal/wire"
)

// A Spare is a cgroup that is made ahead of its workload. A nil one is none.
type Spare struct {
	made  chan struct{}
	place Place
}

// Spare begins to make a cgroup beside p's, after calling claim with its name.
// It makes none in a parent that the caller named, and may be about to remove.
func (p *Place) Spare(claim func(cgroup string)) *Spare {
	if p.home == "" {
		return nil
	}
	s := &Spare{made: make(chan struct{})}
	go func() {
		defer close(s.made)
		if s.place.create(p.home.Child(linux.Prefix+uniqueID()), claim) != nil {
			s.discard() // the next workload makes its own, and says what is wrong
		}
	}()
	return s
}

// giveTo reports whether p now has the spare, which it can if that is still there, and in parent.
func (s *Spare) giveTo(p *Place, parent cgroup.Group) bool {
	if s == nil {
		return false
	}
	<-s.made
	site := s.place.Site
	if cgroup.Group(site.Cgroup).Parent() != parent || unix.Access(site.Leaf, unix.F_OK) != nil {
		return false
	}
	site.Backend = p.Site.Backend
	p.Site, s.place.Site = site, wire.Site{}
	return true
}

// Close removes the cgroup, unless a workload has taken it.
func (s *Spare) Close() {
	if s != nil {
		<-s.made
		s.discard()
	}
}

func (s *Spare) discard() {
	_ = s.place.Close() // the supervisor tries again
	s.place = Place{}
}
