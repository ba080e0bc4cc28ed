// Package backoff decides how long a process that has ended waits for its replacement.
package backoff

import "time"

const (
	first = 100 * time.Millisecond
	// Max is the longest wait.
	Max = 5 * time.Second
	// A process that worked this long was no failure to start, so its end begins a new series.
	healthy = time.Second
)

// Backoff is one series of failures. Its zero value is ready for use.
type Backoff struct{ next time.Duration }

// After returns the wait that follows a process which was ready for the given time.
func (b *Backoff) After(worked time.Duration) time.Duration {
	if worked >= healthy {
		b.next = 0
	}
	wait := b.next
	b.next = min(max(2*wait, first), Max)
	return wait
}
