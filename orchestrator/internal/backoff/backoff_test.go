package backoff

import (
	"testing"
	"time"
)

func TestRepeatedFailuresWaitLongerUpToTheLimit(t *testing.T) {
	var b Backoff
	for i, wanted := range []time.Duration{0, 100, 200, 400, 800, 1600, 3200, 5000, 5000} {
		if wait := b.After(time.Millisecond); wait != wanted*time.Millisecond {
			t.Fatalf("failure %d waits %v, want %d ms", i, wait, wanted)
		}
	}
}

func TestAProcessThatWorkedRestartsAtOnce(t *testing.T) {
	var b Backoff
	for range 20 {
		b.After(0)
	}
	if wait := b.After(healthy); wait != 0 {
		t.Fatalf("waits %v", wait)
	}
	if wait := b.After(0); wait != first {
		t.Fatalf("the next series starts with %v", wait)
	}
}
