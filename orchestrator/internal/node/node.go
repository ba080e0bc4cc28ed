// Package node is the node agent. It owns the pools, keeps their keepers, the gateway and the instances
// running, and tells them all the routes.
//
// Each process has a goroutine that starts it, talks to it and replaces it. They share tables under one
// lock, which is never held while waiting for a process.
package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sure/orchestrator/internal/awake"
	"sure/orchestrator/internal/child"
	"sure/orchestrator/internal/libexec"
	"sure/orchestrator/internal/logs"
	"sure/orchestrator/internal/qemu"
	"sure/orchestrator/internal/wire"
)

const (
	pingInterval = 2 * time.Second
	// A process that owes an answer for this long is replaced.
	frozenAfter = 10 * time.Second
	// A VM that is slower to boot keeps the next waiting no longer.
	longestBootTurn = 2 * time.Second

	// Together they stay within the 30 s that Kubernetes allows by default.
	gatewayDrainTimeout  = 20 * time.Second
	instanceDrainTimeout = 5 * time.Second
)

type Config struct {
	Programs    libexec.Programs
	QEMU        qemu.QEMU
	Accelerator qemu.Accelerator
	// Listener is for ingress. Start takes it over.
	Listener *net.TCPListener
	Domain   string
	// DefaultRoute is NAME.NAMESPACE, or empty.
	DefaultRoute string
	LogFolder    string
	// Say tells the operator something, from any goroutine.
	Say func(message string)
}

// phase is a context that Stop ends.
type phase struct {
	context.Context
	end func()
}

func newPhase() phase {
	ctx, cancel := context.WithCancelCause(context.Background())
	return phase{ctx, func() { cancel(errors.New("the node is stopping")) }}
}

type Node struct {
	config  Config
	ingress *ingress
	// In the order in which they end. After accepting the gateway drains, and after serving the instances do.
	// The end of a life kills those that are left.
	accepting, gatewayLife, serving, instanceLife, keeperLife phase
	gateways, instances, keepers                              sync.WaitGroup

	gatewayRoutes *progress
	gatewayPID    atomic.Int64 // 0 unless a gateway serves.
	booting       chan struct{}
	ready         chan struct{}

	mu       sync.Mutex
	domains  []*domain // Only appended to.
	wasReady bool
}

// Start returns at once. The services start in the background.
func Start(config Config, services []Service) (*Node, error) {
	ingress, err := takeIngress(config.Listener)
	if err != nil {
		return nil, err
	}
	n := &Node{
		ingress:       ingress,
		config:        config,
		accepting:     newPhase(),
		gatewayLife:   newPhase(),
		serving:       newPhase(),
		instanceLife:  newPhase(),
		keeperLife:    newPhase(),
		gatewayRoutes: newProgress(),
		booting:       make(chan struct{}, 2*runtime.NumCPU()),
		ready:         make(chan struct{}),
	}
	err = checkFileLimit(services)
	for i := 0; i < len(services) && err == nil; i++ {
		err = n.add(services[i])
	}
	if err != nil {
		n.Stop(context.Background())
		return nil, err
	}
	version := n.gatewayRoutes.changed()
	n.gateways.Go(func() {
		say := func(line string) { n.sayf("gateway: %s", line) }
		supervise(n.accepting, say, func() error { return n.runGateway(say) })
	})
	n.instances.Go(func() {
		// A function may call another as it starts, and only the gateway can hold that call.
		if n.gatewayRoutes.await(n.serving, version) != nil {
			return
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.checkReady()
		for _, s := range n.services() {
			for range s.Instances {
				n.instances.Go(func() { n.keepInstance(s) })
			}
		}
	})
	return n, nil
}

func checkFileLimit(services []Service) error {
	const perNamespace, perService, perInstance, spare = wire.PoolSlots + 8, 1, 8, 128
	needed, namespaces := spare, map[string]bool{}
	for _, s := range services {
		namespaces[s.Namespace] = true
		needed += perService + perInstance*s.Instances
	}
	needed += perNamespace * len(namespaces)
	limit, err := child.RaiseFileLimit()
	if err == nil && limit < uint64(needed) {
		err = fmt.Errorf("these services need %d open files, and the limit is %d; "+
			"raise it (`ulimit -Hn`, or LimitNOFILE with systemd)", needed, limit)
	}
	return err
}

func (n *Node) add(spec Service) error {
	d, err := n.domainFor(spec.Namespace)
	if err != nil {
		return err
	}
	log, err := logs.Open(n.config.LogFolder, spec.Namespace, spec.Name, func(err error) {
		n.sayf("%s/%s: its log is losing lines: %v", spec.Namespace, spec.Name, err)
	})
	if err != nil {
		return fmt.Errorf("cannot open a log: %w", err)
	}
	n.change(d, func() { d.services = append(d.services, &service{Service: spec, domain: d, log: log}) })
	return nil
}

// domainFor makes a namespace's pool and keeper on first use.
func (n *Node) domainFor(namespace string) (*domain, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if at := slices.IndexFunc(n.domains, func(d *domain) bool { return d.name == namespace }); at >= 0 {
		return n.domains[at], nil
	}
	pool, err := newPool(namespace)
	if err != nil {
		return nil, err
	}
	d := &domain{name: namespace, pool: pool, routes: &wire.Routes{}}
	n.domains = append(n.domains, d)
	n.keepers.Go(func() {
		say := func(line string) { n.sayf("keeper of %s: %s", namespace, line) }
		run := func() error { return pool.runKeeper(n.keeperLife, n.config.Programs.Keeper, say) }
		supervise(n.keeperLife, say, run)
	})
	return d, nil
}

// services needs the lock.
func (n *Node) services() (services []*service) {
	for _, d := range n.domains {
		services = append(services, d.services...)
	}
	return services
}

// checkReady needs the lock.
func (n *Node) checkReady() {
	lacking := func(s *service) bool { return s.readyInstances() < s.Instances }
	if !n.wasReady && !slices.ContainsFunc(n.services(), lacking) {
		n.wasReady = true
		close(n.ready)
	}
}

// Ready is closed the first time that every service has all its instances, and the gateway knows them.
func (n *Node) Ready() <-chan struct{} { return n.ready }

// Serving tells whether the node has been ready, has a gateway and is not stopping.
func (n *Node) Serving() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.wasReady && n.gatewayPID.Load() != 0 && n.accepting.Err() == nil
}

// Log returns nil for an unknown service.
func (n *Node) Log(namespace, name string) *logs.Log {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range n.services() {
		if s.Namespace == namespace && s.Name == name {
			return s.log
		}
	}
	return nil
}

// Stop lets calls in flight finish, for a bounded time or until hurry ends. Then every child is reaped.
func (n *Node) Stop(hurry context.Context) {
	drain := func(start, kill phase, timeout time.Duration, group *sync.WaitGroup) {
		ctx, cancel := awake.WithTimeout(hurry, timeout, nil)
		defer cancel()
		context.AfterFunc(ctx, kill.end)
		start.end()
		n.ingress.close()
		group.Wait()
	}
	drain(n.accepting, n.gatewayLife, gatewayDrainTimeout, &n.gateways)
	drain(n.serving, n.instanceLife, instanceDrainTimeout, &n.instances)
	n.keeperLife.end()
	n.keepers.Wait()

	n.mu.Lock()
	defer n.mu.Unlock()
	for _, d := range n.domains {
		d.pool.server.Close()
	}
	for _, s := range n.services() {
		s.log.Close()
	}
}

func (n *Node) sayf(format string, args ...any) { n.config.Say(fmt.Sprintf(format, args...)) }
