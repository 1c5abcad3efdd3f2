package registry

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/contain/contain/internal/wire"
)

// A Claim is a supervisor's hold on a name.
type Claim struct {
	// Enter, if set before [Claim.Serve], is given the lease of each client that wants to run a command.
	Enter func(*wire.Supervisor)
	// Replace, which must be set with it, is given each request to [Replace] the workload.
	Replace func(*Successor)

	entry    Entry
	first    time.Time // the start of the first of the runs that this one continues
	dir      *os.Root
	lock     *os.File
	listener *listener

	clients   chan struct{} // holds a token for each connection
	waiters   chan struct{} // and for each of those that waits for the end
	answering sync.RWMutex  // read-locked while a request is being answered
	finished  chan struct{}
	final     Record // set before finished is closed
}

// Claim registers the workload, in place of an ended one of the same name. Of
// racing claims to one name exactly one succeeds. The description, if there is one,
// is stored with it. A restart goes on with the log of the workload that it replaces.
func (e Entry) Claim(record Record, description string, restart bool) (*Claim, error) {
	if err := CheckName(e.Name); err != nil {
		return nil, err
	}
	c := &Claim{entry: e, finished: make(chan struct{})}
	err := e.registry.exclusively(func() error {
		if err := c.clearName(restart, description); err != nil {
			return err
		}
		err := c.occupy(record)
		if err != nil {
			c.Abandon()
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot register %s: %w", e.Name, err)
	}
	return c, nil
}

// clearName puts the claim's description in place of the ended workloads that have its name.
func (c *Claim) clearName(restart bool, description string) error {
	entries, err := c.entry.registry.entries(c.entry.Name)
	if err != nil {
		return err
	} else if slices.ContainsFunc(entries, Entry.Live) {
		return ErrNameInUse
	}
	if err := c.entry.describe(description); err != nil {
		return err
	}
	for i, old := range entries {
		if restart && i == 0 {
			err = c.continueFrom(old)
		} else {
			err = old.remove()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// continueFrom takes over the directory of an ended workload, with nothing left in it but the log.
func (c *Claim) continueFrom(old Entry) error {
	root := old.registry.root
	if record, err := old.Record(); err == nil {
		c.first = record.FirstStart()
	}
	for _, file := range []string{recordFile, nextDraft, lastDraft, lockFile, "control"} {
		if err := root.RemoveAll(old.dirName() + separator + file); err != nil {
			return err
		}
	}
	if old.ID == c.entry.ID { // another back end was tried first
		return nil
	}
	_ = root.Remove(old.descriptionName())
	return root.Rename(old.dirName(), c.entry.dirName())
}

// occupy writes the record last, so that whoever finds it finds the rest.
func (c *Claim) occupy(record Record) (err error) {
	entry := c.entry
	if err := entry.registry.root.Mkdir(entry.dirName(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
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
	if err := reserve(c.dir, lastDraft, record); err != nil {
		return err
	}
	if err := c.Update(record); err != nil || record.PID != 0 {
		return err
	}
	return reserve(c.dir, nextDraft, record) // for the update that brings the PID
}

// Dir returns the workload's directory, which stays open until [Claim.Finish].
func (c *Claim) Dir() *os.Root { return c.dir }

// Update replaces the record.
func (c *Claim) Update(record Record) error {
	record.Boot, record.Supervisor, record.First = bootID(), self(), c.first
	record.Machine, _ = os.Hostname() // without it, any container is taken for the same one
	return writeRecord(c.dir, nextDraft, record)
}

// Finish stores the last record, frees the name, and only then answers those
// who wait. They get the record even if it could not be stored.
func (c *Claim) Finish(record Record) error {
	record.Version, record.Boot, record.First = version, bootID(), cmp.Or(record.First, c.first)
	err := writeRecord(c.dir, lastDraft, record)
	c.release()
	c.final = record
	close(c.finished)
	return err
}

// Drain waits for the answers that are under way. Call it before the process exits.
func (c *Claim) Drain() {
	c.answering.Lock()
	defer c.answering.Unlock()
}

// Abandon removes the entry of a workload that did not start.
func (c *Claim) Abandon() {
	c.release()
	_ = c.entry.remove() // what stays is not live, and the next claim removes it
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
