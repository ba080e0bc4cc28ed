package node

import (
	"sure/orchestrator/internal/logs"
	"sure/orchestrator/internal/manifest"
	"sure/orchestrator/internal/store"
	"sure/orchestrator/internal/vm"
	"sure/orchestrator/internal/wire"
)

// Service is a manifest's service with its image resolved.
type Service struct {
	manifest.Service
	Program store.Program
}

// The node's lock guards the fields of these three types that come after a blank line.

// domain is one namespace.
type domain struct {
	name string
	pool *pool

	services []*service
	gateway  wire.Peer // 0 while there is none.
	// Never changed, only replaced, so it may be read without the lock.
	routes *wire.Routes
}

type service struct {
	Service
	domain *domain
	log    *logs.Log

	instances []*instance
	started   int
	restarts  uint64
	// Why the last instance ended before it was ready. Empty once another is ready.
	failure string
	// The counters of the instances that have ended.
	retired wire.Counters
}

type instance struct {
	name string
	peer wire.Peer
	vm   *vm.VM

	routed bool
	// The gateway knows it too.
	ready bool
}

// change runs edit under the node's lock, and sends the domain's new routes to its instances and to the
// gateway. It waits for none of them, and returns the version of the gateway's routes that has the change.
func (n *Node) change(d *domain, edit func()) uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	d.routes = &wire.Routes{}
	if d.gateway != 0 {
		d.routes.Gateways = []wire.Peer{d.gateway}
	}
	for _, s := range d.services {
		d.routes.Services = append(d.routes.Services, s.route())
	}
	for _, s := range d.services {
		for _, i := range s.instances {
			i.vm.SetRoutes(d.routes)
		}
	}
	return n.gatewayRoutes.changed()
}

func (s *service) route() wire.Service {
	revision := wire.Revision{
		Name:      s.Revision,
		Percent:   100,
		TimeoutMS: uint64(s.Timeout.Milliseconds()),
		Failing:   s.failure != "",
	}
	for _, i := range s.instances {
		if i.routed {
			revision.Instances = append(revision.Instances, i.peer)
		}
	}
	return wire.Service{
		Name:         s.Name,
		Namespace:    s.Namespace,
		ClusterLocal: s.ClusterLocal,
		AllowFrom:    s.AllowFrom,
		Revisions:    []wire.Revision{revision},
	}
}

func (s *service) readyInstances() (count int) {
	for _, i := range s.instances {
		if i.ready {
			count++
		}
	}
	return count
}
