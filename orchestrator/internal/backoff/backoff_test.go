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

func TestKillsFromOutsideCostNoWaitUnlessNoneGetsReady(t *testing.T) {
	var b Backoff
	for round := range 20 {
		for range excusedStarts {
			if !b.Excuses(false) {
				t.Fatalf("round %d: a kill during the start counts as a failure", round)
			}
		}
		if b.Excuses(false) {
			t.Fatalf("round %d: there is no end to the excuses", round)
		}
		if wait := b.After(0); wait != 0 {
			t.Fatalf("round %d: an earlier series goes on, with %v", round, wait)
		}
		if !b.Excuses(true) {
			t.Fatalf("round %d: the kill of a ready process counts as a failure", round)
		}
	}
}
