package registry

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"
)

// A Claim is a supervisor's hold on a name.
type Claim struct {
	Name string

	dir      *os.Root
	lock     *os.File
	listener *listener

	answering sync.RWMutex // read-locked while a request is being answered
	finished  chan struct{}
	final     Record // set before finished is closed
}

// Claim registers a workload as name, in place of any that has ended. Of racing
// claims to one name exactly one succeeds. An empty name is made up from stem.
func (r *Registry) Claim(name, stem string, record Record) (*Claim, error) {
	entry := Entry{Name: name, ID: fmt.Sprintf("%016x", rand.Uint64())[:idLength], registry: r}
	if name == "" {
		if entry.Name = stem + "-" + entry.ID[:6]; CheckName(entry.Name) != nil {
			entry.Name = entry.ID
		}
	}
	if err := CheckName(entry.Name); err != nil {
		return nil, err
	}
	c := &Claim{Name: entry.Name, finished: make(chan struct{})}
	err := r.exclusively(func() error {
		if err := r.vacate(entry.Name); err != nil {
			return err
		}
		err := c.occupy(entry, record)
		if err != nil {
			c.release()
			_ = entry.remove() // what stays is not live, and the next claim removes it
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("register %s: %w", entry.Name, err)
	}
	return c, nil
}

func (r *Registry) vacate(name string) error {
	entries, err := r.Entries()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name != name {
			continue
		}
		if entry.Live() {
			return ErrNameInUse
		}
		if err := entry.remove(); err != nil {
			return err
		}
	}
	return nil
}

// occupy writes the record last, so that whoever finds it finds the rest.
func (c *Claim) occupy(entry Entry, record Record) (err error) {
	if err := entry.registry.root.Mkdir(entry.dirName(), 0o700); err != nil {
		return err
	}
	if c.dir, err = entry.OpenDir(); err != nil {
		return err
	}
	if c.lock, err = c.dir.OpenFile(lockFile, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	if err := lockWithin(c.lock, 10*time.Second); err != nil { // a look at the lock holds it for a moment
		return err
	}
	if c.listener, err = listen(entry); err != nil {
		return err
	}
	return c.Update(record)
}

// Dir returns the workload's directory, which stays open until [Claim.Finish].
func (c *Claim) Dir() *os.Root { return c.dir }

// Update replaces the record.
func (c *Claim) Update(record Record) error {
	record.Boot = bootID()
	if err := writeRecord(c.dir, record); err != nil {
		return err
	}
	size := 16 << 10
	for _, arg := range record.Command {
		size += len(arg)
	}
	return reserve(c.dir, size)
}

// Finish stores the last record, frees the name, and only then answers those
// who wait. They get the record even if it could not be stored.
func (c *Claim) Finish(record Record) error {
	record.Version, record.Boot = version, bootID()
	err := writeRecord(c.dir, record)
	c.release()
	c.final = record
	close(c.finished)
	c.answering.Lock() // the process may be about to exit
	defer c.answering.Unlock()
	return err
}

func (c *Claim) release() {
	if c.dir != nil {
		c.dir.Close()
	}
	if c.lock != nil {
		unlock(c.lock)
	}
	if c.listener != nil {
		c.listener.close()
	}
}
