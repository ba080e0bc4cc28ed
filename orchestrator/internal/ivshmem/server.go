// Package ivshmem serves shared memory and doorbells by the protocol of QEMU's ivshmem-doorbell device.
//
// QEMU drops a doorbell for a peer that it has not heard of, so the peers are fixed: each has one eventfd
// for good, and a client learns all of them when it connects.
package ivshmem

import (
	"encoding/binary"
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"sure/orchestrator/internal/child"
)

const (
	protocolVersion = 0
	memoryMessage   = -1
)

// Server owns one memory file and its peers' doorbells.
type Server struct {
	memory int
	bells  []int
}

// NewServer makes a zeroed memory file whose size nobody can change. The name shows in /proc.
func NewServer(name string, bytes int64, peers int) (_ *Server, err error) {
	memory, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("cannot make shared memory: %w", err)
	}
	s := &Server{memory: memory}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if err := unix.Ftruncate(memory, bytes); err != nil {
		return nil, fmt.Errorf("cannot size shared memory: %w", err)
	}
	const seals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL
	if _, err := unix.FcntlInt(uintptr(memory), unix.F_ADD_SEALS, seals); err != nil {
		return nil, fmt.Errorf("cannot seal shared memory: %w", err)
	}
	for range peers {
		bell, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		if err != nil {
			return nil, fmt.Errorf("cannot make a doorbell: %w", err)
		}
		s.bells = append(s.bells, bell)
	}
	return s, nil
}

// Memory returns the memory file's descriptor, which stays the server's.
func (s *Server) Memory() int { return s.memory }

// Bell returns a peer's eventfd, which stays the server's.
func (s *Server) Bell(peer int) int { return s.bells[peer] }

// Greet tells the client at conn all that it will ever hear, as the given peer. It blocks while the client
// does not read, until conn is closed. QEMU forgets what it has not read when conn closes, so keep it open.
func (s *Server) Greet(conn *net.UnixConn, peer int) (err error) {
	send := func(value int, descriptors ...int) {
		if err == nil {
			err = child.Send(conn, binary.LittleEndian.AppendUint64(nil, uint64(value)), descriptors...)
		}
	}
	send(protocolVersion)
	send(peer)
	send(memoryMessage, s.memory)
	for other, bell := range s.bells {
		if other != peer {
			send(other, bell)
		}
	}
	// Its own comes last: a client that can hear its bell knows that it can ring every other.
	send(peer, s.bells[peer])
	return err
}

// GreetInBackground runs Greet. The returned function hangs up, and waits until the server is left alone.
func (s *Server) GreetInBackground(conn *net.UnixConn, peer int) (hangUp func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if s.Greet(conn, peer) != nil {
			conn.Close() // The client must not wait for the rest.
		}
	}()
	return func() {
		conn.Close()
		<-done
	}
}

// Close must not run during a Greet.
func (s *Server) Close() {
	unix.Close(s.memory)
	for _, bell := range s.bells {
		unix.Close(bell)
	}
}
