package node

import (
	"context"
	"slices"
	"testing"

	"sure/orchestrator/internal/wire"
)

func fullPool(t *testing.T) (*pool, []wire.Peer) {
	p := &pool{peers: newProgress()}
	for range wire.PoolSlots - 1 {
		if peer, err := p.allocate(); err != nil || peer.Slot() == wire.KeeperSlot {
			t.Fatalf("got %d, %v", peer, err)
		}
	}
	return p, p.livePeers()
}

func TestASlotIsReusedOnlyAfterKeeperAndRoutesHaveForgottenIt(t *testing.T) {
	p, peers := fullPool(t)
	dead, told, left := peers[9], false, make(chan struct{})
	expectNoSlot := func(when string) {
		if peer, err := p.allocate(); err == nil {
			t.Errorf("%d was allocated %s", peer, when)
		}
	}
	go func() {
		defer close(left)
		p.leave(t.Context(), dead, func() {
			if !told {
				t.Error("the routes changed before the keeper answered")
			}
			expectNoSlot("before the routes changed")
		})
	}()
	<-p.peers.pending
	_ = p.peers.apply(func() error {
		told = !slices.Contains(p.livePeers(), dead)
		expectNoSlot("before the keeper answered")
		return nil
	})
	<-left
	if next, _ := p.allocate(); next == dead || next.Slot() != dead.Slot() {
		t.Fatalf("%d follows %d", next, dead)
	}
}

func TestAChangeDuringASendIsNotTakenAsApplied(t *testing.T) {
	p := newProgress()
	before, during := p.changed(), uint64(0)
	_ = p.apply(func() error {
		during = p.changed()
		return nil
	})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if p.await(ended, before) != nil || p.await(ended, during) == nil {
		t.Fatalf("version %d is applied, of %d and %d", p.finished, before, during)
	}
}
