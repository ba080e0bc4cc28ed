package node

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"sure/orchestrator/internal/awake"
	"sure/orchestrator/internal/backoff"
	"sure/orchestrator/internal/logs"
	"sure/orchestrator/internal/tsc"
	"sure/orchestrator/internal/vm"
	"sure/orchestrator/internal/wire"
)

// outcome is the story of one instance, or of an attempt at one.
type outcome struct {
	ending   string
	readyAt  time.Time // Zero if it never was.
	lastSaid logs.Tail
	// Its end says nothing about the function.
	killedFromOutside bool
}

// keepInstance keeps one instance of s running until the node stops.
func (n *Node) keepInstance(s *service) {
	var failures backoff.Backoff
	for n.serving.Err() == nil {
		n.mu.Lock()
		s.started++
		name := fmt.Sprintf("%s-%d", s.Revision, s.started)
		n.mu.Unlock()

		var result outcome
		if err := n.runInstance(s, name, &result); err != nil {
			result.ending = "could not be started: " + err.Error()
		}
		s.log.Add(name, "node", result.ending)
		if n.serving.Err() != nil {
			return
		}
		wasReady := !result.readyAt.IsZero()
		excused := result.killedFromOutside && failures.Excuses(wasReady)
		n.report(s, name, &result, !wasReady && !excused)
		if excused {
			continue
		}
		var worked time.Duration
		if wasReady {
			worked = time.Since(result.readyAt)
		}
		awake.Sleep(n.serving, failures.After(worked))
	}
}

// report tells the operator of an instance's end. A failure to start is told once, however often it repeats.
func (n *Node) report(s *service, name string, result *outcome, failedToStart bool) {
	news := false
	n.change(s.domain, func() {
		s.restarts++
		if failedToStart {
			news, s.failure = s.failure != result.ending, result.ending
		}
	})
	if !failedToStart {
		n.sayf("%s/%s: the instance %s %s; starting another", s.Namespace, s.Name, name, result.ending)
	} else if news {
		output := "It printed nothing."
		if lines := result.lastSaid.Lines(); len(lines) > 0 {
			output = "Its last output:\n    " + strings.Join(lines, "\n    ")
		}
		n.sayf("%s/%s cannot start, and will be tried again and again: its instance %s. %s",
			s.Namespace, s.Name, result.ending, output)
	}
}

// runInstance returns when the instance is gone and its slot is free. An error means that no VM booted.
func (n *Node) runInstance(s *service, name string, result *outcome) error {
	d := s.domain
	peer, err := d.pool.join(n.serving)
	if err != nil {
		return err
	}
	defer d.pool.leave(n.serving, peer, func() { n.change(d, func() {}) })
	machine, err := n.boot(vm.Config{
		Args: n.config.QEMU.InstanceArgs(n.config.Accelerator, s.MemoryBytes+wire.RuntimeRAM),
		Pool: d.pool.server,
		Slot: peer.Slot(),
		Output: func(source, line string) {
			s.log.Add(name, source, line)
			result.lastSaid.Add(line)
		},
	})
	if err != nil {
		return err
	}
	i := &instance{name: name, peer: peer, vm: machine}
	n.assign(s, i)

	life, end := context.WithCancel(n.serving)
	go func() {
		<-machine.Done()
		end()
	}()
	if n.awaitReady(life, s, i) {
		result.readyAt = time.Now()
		n.admit(life, s, i)
		watch(life, machine)
		machine.Drain()
	}
	select {
	case <-machine.Done():
	case <-n.instanceLife.Done():
		machine.Kill("was killed, since the node could wait no longer for it to finish")
		<-machine.Done()
	}
	result.ending, result.killedFromOutside = machine.Ending(), machine.KilledFromOutside()

	n.mu.Lock()
	defer n.mu.Unlock()
	s.instances = slices.DeleteFunc(s.instances, func(other *instance) bool { return other == i })
	s.retired = s.retired.Plus(machine.Counters())
	return nil
}

// boot starts an empty VM. Only a few boot at once, or a large min-scale would make all miss their deadline.
func (n *Node) boot(config vm.Config) (*vm.VM, error) {
	select {
	case n.booting <- struct{}{}:
	case <-n.serving.Done():
		return nil, context.Cause(n.serving)
	}
	machine, err := vm.Boot(config)
	if err != nil {
		<-n.booting
		return nil, err
	}
	go func() {
		select {
		case <-machine.Loaded():
		case <-machine.Done():
		case <-time.After(longestBootTurn):
		}
		<-n.booting
	}()
	return machine, nil
}

// assign gives an empty VM its function.
func (n *Node) assign(s *service, i *instance) {
	if err := i.vm.Load(s.Program.Executable); err != nil {
		i.vm.Kill("could not be started: " + err.Error())
	}
	start := wire.Start{
		Peer:        i.peer,
		Service:     s.Name,
		Namespace:   s.Namespace,
		ImageBytes:  len(s.Program.Executable),
		Args:        s.Program.Args,
		Env:         s.Env,
		MemoryBytes: s.MemoryBytes,
		TSCHz:       tsc.Hz(),
		Policy:      wire.Policy{AllowFrom: s.AllowFrom},
	}
	rand.Read(start.Seed[:])
	// Under one lock, so that it misses no change of the routes.
	n.mu.Lock()
	defer n.mu.Unlock()
	start.Routes = *s.domain.routes
	i.vm.Start(start)
	s.instances = append(s.instances, i)
}

// awaitReady returns false when the VM has ended, or has been killed for taking too long.
func (n *Node) awaitReady(life context.Context, s *service, i *instance) bool {
	ctx, cancel := awake.WithTimeout(life, s.StartTimeout, nil)
	defer cancel()
	select {
	case <-i.vm.Ready():
	case <-ctx.Done():
	}
	select {
	case <-i.vm.Ready():
		return true
	default:
	}
	if life.Err() != nil {
		i.vm.Kill("was stopped with the node")
	} else {
		i.vm.Kill(fmt.Sprintf("was not ready after %v", s.StartTimeout))
	}
	return false
}

// admit routes calls to an instance that is ready.
func (n *Node) admit(life context.Context, s *service, i *instance) {
	s.log.Add(i.name, "node", fmt.Sprintf("ready, as process %d", i.vm.PID()))
	version := n.change(s.domain, func() { i.routed, s.failure = true, "" })
	go func() {
		if n.gatewayRoutes.await(life, version) == nil {
			n.mu.Lock()
			defer n.mu.Unlock()
			i.ready = true
			n.checkReady()
		}
	}()
}

var epoch = time.Now()

// untilPing makes all pings go out at the same moments: waking this process costs more than a ping.
func untilPing() time.Duration { return pingInterval - time.Since(epoch)%pingInterval }

// watch pings a VM, which also sets its clock, and kills it if it freezes. It returns when life ends.
func watch(life context.Context, machine *vm.VM) {
	for {
		ctx, cancel := awake.WithTimeout(life, frozenAfter, errFrozen)
		if machine.Ping(ctx) == errFrozen {
			machine.Kill("was killed, since it " + errFrozen.Error())
		}
		cancel()
		if !awake.Sleep(life, untilPing()) {
			return
		}
	}
}
