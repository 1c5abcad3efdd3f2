// Package serial runs work in order, without making anyone wait for it.
package serial

import "sync"

// A Queue runs jobs one after another, on a goroutine that exists only while
// there are any. The zero value is ready, and safe for concurrent use.
type Queue struct {
	mu   sync.Mutex
	jobs []func() // the first is running
}

// Add queues job. The channel is closed when it has run.
func (q *Queue) Add(job func()) <-chan struct{} {
	done := make(chan struct{})
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.jobs = append(q.jobs, func() { job(); close(done) }); len(q.jobs) == 1 {
		go q.work()
	}
	return done
}

// Len returns how many jobs have yet to finish.
func (q *Queue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.jobs)
}

func (q *Queue) work() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; len(q.jobs) > 0; q.jobs = q.jobs[1:] {
		job := q.jobs[0]
		q.mu.Unlock()
		job()
		q.mu.Lock()
	}
}

// Closed reports, without waiting, whether a channel that carries no values has been closed.
func Closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
