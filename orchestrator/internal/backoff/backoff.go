// Package backoff decides how long a process that has ended waits for its replacement.
package backoff

import "time"

const (
	first = 100 * time.Millisecond
	// Max is the longest wait.
	Max = 5 * time.Second
	// A process that worked this long was no failure to start, so its end begins a new series.
	healthy = time.Second
	// More kills in a row of processes that were only starting are no chance: memory may be short.
	excusedStarts = 3
)

// Backoff is one series of failures. Its zero value is ready for use.
type Backoff struct {
	next         time.Duration
	killedStarts int
}

// Excuses is for a process that was killed from outside. It tells whether that was no failure, in which case
// the next waits for nothing. Otherwise call [Backoff.After].
func (b *Backoff) Excuses(wasReady bool) bool {
	if wasReady {
		*b = Backoff{}
		return true
	}
	b.killedStarts++
	return b.killedStarts <= excusedStarts
}

// After returns the wait that follows a process which was ready for the given time.
func (b *Backoff) After(worked time.Duration) time.Duration {
	if worked >= healthy {
		*b = Backoff{}
	}
	wait := b.next
	b.next = min(max(2*wait, first), Max)
	return wait
}
