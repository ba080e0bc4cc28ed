package node

import (
	"context"
	"fmt"
	"sync"
	"time"

	"sure/orchestrator/internal/wire"
)

// The longest that Status waits for fresh figures.
const refreshTimeout = 2 * time.Second

// Status is what `sure status -o json` prints. Users depend on its names.
type Status struct {
	Isolation   string                    `json:"isolation"`
	Accelerator string                    `json:"accelerator"`
	Keys        bool                      `json:"keys"`
	Gateways    wire.List[GatewayStatus]  `json:"gateways"`
	Services    wire.List[ServiceStatus]  `json:"services"`
	Instances   wire.List[InstanceStatus] `json:"instances"`
	Pools       wire.List[PoolStatus]     `json:"pools"`
}

type GatewayStatus struct {
	PID     int               `json:"pid"`
	Domains wire.List[string] `json:"domains"`
}

type ServiceStatus struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Revision  string `json:"revision"`
	// URL is empty for a cluster-local service.
	URL             string `json:"url,omitempty"`
	ReadyInstances  int    `json:"ready_instances"`
	WantedInstances int    `json:"wanted_instances"`
	Restarts        uint64 `json:"restarts"`
	// Failure says why its instances end before they are ready, while they do.
	Failure string `json:"failure,omitempty"`
	// Counters include the instances that have ended.
	Counters wire.Counters `json:"counters"`
}

type InstanceStatus struct {
	Namespace string        `json:"namespace"`
	Service   string        `json:"service"`
	Revision  string        `json:"revision"`
	Name      string        `json:"name"`
	PID       int           `json:"pid"`
	Ready     bool          `json:"ready"`
	Counters  wire.Counters `json:"counters"`
}

// PoolStatus has null figures while its keeper does not answer.
type PoolStatus struct {
	Domain    string `json:"domain"`
	Buffers   *int   `json:"buffers"`
	Free      *int   `json:"free"`
	Links     *int   `json:"links"`
	KeeperPID int    `json:"keeper_pid,omitempty"`
}

// Status asks every instance and keeper for its figures. An instance that is slow keeps its last ones.
func (n *Node) Status(ctx context.Context) Status {
	status := Status{
		Isolation:   "vm",
		Accelerator: string(n.config.Accelerator),
		Keys:        true,
		Pools:       n.refresh(ctx),
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if gateway := (GatewayStatus{PID: int(n.gatewayPID.Load())}); gateway.PID != 0 {
		for _, d := range n.domains {
			if d.gateway != 0 {
				gateway.Domains = append(gateway.Domains, d.name)
			}
		}
		status.Gateways = append(status.Gateways, gateway)
	}
	for _, s := range n.services() {
		service := ServiceStatus{
			Namespace:       s.Namespace,
			Name:            s.Name,
			Revision:        s.Revision,
			URL:             n.URL(s.Service),
			ReadyInstances:  s.readyInstances(),
			WantedInstances: s.Instances,
			Restarts:        s.restarts,
			Failure:         s.failure,
			Counters:        s.retired,
		}
		for _, i := range s.instances {
			counters := i.vm.Counters()
			service.Counters = service.Counters.Plus(counters)
			status.Instances = append(status.Instances, InstanceStatus{
				Namespace: s.Namespace,
				Service:   s.Name,
				Revision:  s.Revision,
				Name:      i.name,
				PID:       i.vm.PID(),
				Ready:     i.ready,
				Counters:  counters,
			})
		}
		status.Services = append(status.Services, service)
	}
	return status
}

func (n *Node) refresh(ctx context.Context) []PoolStatus {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	var answers sync.WaitGroup
	defer answers.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	pools := make([]PoolStatus, len(n.domains))
	for at, d := range n.domains {
		answers.Go(func() {
			pool := &pools[at]
			if usage, ok := d.pool.usage(ctx); ok {
				pool.Buffers, pool.Free, pool.Links = &usage.Buffers, &usage.Free, &usage.Links
			}
			pool.Domain, pool.KeeperPID = d.name, int(d.pool.keeperPID.Load())
		})
	}
	for _, s := range n.services() {
		for _, i := range s.instances {
			if i.routed {
				answers.Go(func() { _ = i.vm.Ping(ctx) })
			}
		}
	}
	return pools
}

// URL is where ingress serves s, or empty if it does not.
func (n *Node) URL(s Service) string {
	if s.ClusterLocal {
		return ""
	}
	return fmt.Sprintf("http://%s.%s.%s:%d", s.Name, s.Namespace, n.config.Domain, n.ingress.port)
}
