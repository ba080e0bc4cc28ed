// Package tsc measures the rate of the time-stamp counter, which is a guest's clock.
package tsc

import (
	"math"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Hz returns the counter's ticks a second. The first call takes 25 ms, for an error of a few in a million.
var Hz = sync.OnceValue(func() uint64 {
	startTicks, startNanos := sample()
	time.Sleep(25 * time.Millisecond)
	endTicks, endNanos := sample()
	return uint64(float64(endTicks-startTicks) * 1e9 / float64(endNanos-startNanos))
})

// sample reads both clocks at one moment. Of several tries it keeps the one that was interrupted least.
func sample() (ticks uint64, nanos int64) {
	shortest := uint64(math.MaxUint64)
	for range 32 {
		var now unix.Timespec
		before := read()
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC_RAW, &now) // Every Linux that Go supports has this clock.
		if took := read() - before; took < shortest {
			shortest, ticks, nanos = took, before+took/2, now.Nano()
		}
	}
	return ticks, nanos
}

func read() uint64
