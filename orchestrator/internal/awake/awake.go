// Package awake measures timeouts in time that this process was running. A node that was suspended along
// with its children must not wake to find that all of them have missed their deadlines.
package awake

import (
	"context"
	"time"
)

// A suspension of any length costs at most one step.
const step = time.Second

// WithTimeout is like [context.WithTimeoutCause].
func WithTimeout(parent context.Context, timeout time.Duration, cause error) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		for left := timeout; left > 0; left -= step {
			if !Sleep(ctx, min(left, step)) {
				return
			}
		}
		cancel(cause)
	}()
	return ctx, func() { cancel(nil) }
}

// Sleep returns true after the duration, or false as soon as ctx ends.
func Sleep(ctx context.Context, duration time.Duration) bool {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
