package node

import (
	"context"
	"sync"
)

// progress counts the changes to a table that some process must apply. The table is always sent whole, so
// any number of changes cost one message.
type progress struct {
	// pending holds a token when there may be a change to send.
	pending chan struct{}

	mu               sync.Mutex
	latest, finished uint64
	advanced         chan struct{}
}

func newProgress() *progress {
	return &progress{pending: make(chan struct{}, 1), advanced: make(chan struct{})}
}

// changed is called after the table has changed. It returns the version to await.
func (p *progress) changed() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest++
	select {
	case p.pending <- struct{}{}:
	default:
	}
	return p.latest
}

// apply runs send, which reads the table and returns once the process has applied it.
func (p *progress) apply(send func() error) error {
	p.mu.Lock()
	version := p.latest
	p.mu.Unlock()
	if err := send(); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished = version
	close(p.advanced)
	p.advanced = make(chan struct{})
	return nil
}

func (p *progress) await(ctx context.Context, version uint64) error {
	for {
		p.mu.Lock()
		finished, advanced := p.finished, p.advanced
		p.mu.Unlock()
		if finished >= version {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
