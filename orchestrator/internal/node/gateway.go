package node

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sure/orchestrator/internal/child"
	"sure/orchestrator/internal/wire"
)

// gateway is one run of the gateway's process.
type gateway struct {
	*daemon
	node *Node
	// Its place in each pool that it has joined.
	peers   map[*domain]wire.Peer
	hangUps []func()
}

// runGateway runs one gateway until it fails, or has drained, or the node is hurried.
func (n *Node) runGateway(say func(line string)) error {
	process, err := n.ingress.startGateway(n.config.Programs.Gateway, say)
	if err != nil {
		return err
	}
	g := &gateway{daemon: process, node: n, peers: map[*domain]wire.Peer{}}
	err = g.stop(g.direct())
	g.leave()
	return err
}

func (g *gateway) direct() error {
	n := g.node
	ctx, cancel := context.WithCancelCause(n.gatewayLife)
	defer cancel(nil)
	go func() {
		<-g.Done()
		cancel(errGone)
	}()
	// Routes still matter while it drains: a call in flight may be waiting for an instance.
	draining := n.accepting.Done()
	err := n.gatewayRoutes.apply(func() error { return g.update(ctx) })
	ping := time.NewTimer(untilPing())
	defer ping.Stop()
	for err == nil {
		select {
		case <-ping.C:
			_, err = g.ask(ctx, wire.GatewayCommand{Ping: &wire.Sequenced{Sequence: g.nextSequence()}})
			ping.Reset(untilPing())
		case <-n.gatewayRoutes.pending:
			err = n.gatewayRoutes.apply(func() error { return g.update(ctx) })
		case <-draining:
			draining = nil
			if g.tell(wire.GatewayCommand{Drain: &wire.Empty{}}) != nil {
				err = errGone
			}
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}

// update attaches the gateway to the pools that are new to it, and then gives it the routes.
func (g *gateway) update(ctx context.Context) error {
	n := g.node
	n.mu.Lock()
	domains := n.domains
	routes := wire.GatewayRoutes{Suffix: n.config.Domain, DefaultRoute: n.config.DefaultRoute}
	for _, d := range domains {
		routes.Services = append(routes.Services, d.routes.Services...)
	}
	n.mu.Unlock()

	for _, d := range domains {
		if g.peers[d] == 0 {
			if err := g.attach(ctx, d); err != nil {
				return err
			}
		}
	}
	routes.Sequence = g.nextSequence()
	if _, err := g.ask(ctx, wire.GatewayCommand{Routes: &routes}); err != nil {
		return err
	}
	n.gatewayPID.Store(int64(g.PID()))
	return nil
}

func (g *gateway) attach(ctx context.Context, d *domain) error {
	peer, err := d.pool.join(ctx)
	if err != nil {
		return err
	}
	g.peers[d] = peer
	conn, theirs, err := child.SocketPair()
	if err != nil {
		return err
	}
	defer unix.Close(theirs)
	g.hangUps = append(g.hangUps, d.pool.server.GreetInBackground(conn, peer.Slot()))
	attach := wire.Attach{Sequence: g.nextSequence(), Domain: d.name, Peer: peer}
	if _, err := g.ask(ctx, wire.GatewayCommand{Attach: &attach}, theirs); err != nil {
		return err
	}
	g.node.change(d, func() { d.gateway = peer })
	return nil
}

// leave runs once the process is reaped.
func (g *gateway) leave() {
	n := g.node
	n.gatewayPID.Store(0)
	for _, hangUp := range g.hangUps {
		hangUp()
	}
	var pools sync.WaitGroup
	for d, peer := range g.peers {
		pools.Go(func() {
			d.pool.leave(n.gatewayLife, peer, func() { n.change(d, func() { d.gateway = 0 }) })
		})
	}
	pools.Wait()
}
