package ivshmem

import (
	"encoding/binary"
	"testing"

	"golang.org/x/sys/unix"

	"sure/orchestrator/internal/child"
)

const testPeers = 256

func connect(t *testing.T, s *Server, peer int) (client int, hangUp func()) {
	conn, client, err := child.SocketPair()
	if err != nil {
		t.Fatal(err)
	}
	// A small buffer makes the server wait for its client.
	if err := conn.SetWriteBuffer(1); err != nil {
		t.Fatal(err)
	}
	hangUp = s.GreetInBackground(conn, peer)
	t.Cleanup(func() {
		hangUp()
		unix.Close(client)
	})
	return client, hangUp
}

func newServer(t *testing.T) *Server {
	s, err := NewServer("test", 1<<20, testPeers)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// expect reads one message, and returns its descriptor or -1.
func expect(t *testing.T, client int, wanted int64) int {
	t.Helper()
	message, control := make([]byte, 8), make([]byte, unix.CmsgSpace(4))
	length, controlLength, _, _, err := unix.Recvmsg(client, message, control, unix.MSG_CMSG_CLOEXEC)
	if got := int64(binary.LittleEndian.Uint64(message)); err != nil || length != 8 || got != wanted {
		t.Fatalf("got %d (%d bytes, %v), want %d", got, length, err, wanted)
	}
	if controlLength == 0 {
		return -1
	}
	descriptor := int(binary.NativeEndian.Uint32(control[unix.CmsgLen(0):]))
	t.Cleanup(func() { unix.Close(descriptor) })
	return descriptor
}

func TestAClientHearsOfEveryPeerAndOfItselfLast(t *testing.T) {
	const own = 5
	s := newServer(t)
	client, _ := connect(t, s, own)
	if expect(t, client, 0) != -1 || expect(t, client, own) != -1 {
		t.Fatal("the version or the id came with a descriptor")
	}
	memory := expect(t, client, -1)
	if size, _ := unix.Seek(memory, 0, unix.SEEK_END); size != 1<<20 {
		t.Errorf("the memory has %d bytes", size)
	}
	if unix.Ftruncate(memory, 0) != unix.EPERM || unix.Ftruncate(memory, 2<<20) != unix.EPERM {
		t.Error("a client can resize the memory")
	}
	expectBell := func(peer int) {
		bell, count := expect(t, client, int64(peer)), make([]byte, 8)
		if _, err := unix.Read(bell, count); err != unix.EAGAIN {
			t.Fatalf("reading the silent bell %d: %v", peer, err)
		}
		_, _ = unix.Write(bell, binary.NativeEndian.AppendUint64(nil, 1))
		if _, err := unix.Read(s.Bell(peer), count); err != nil {
			t.Fatalf("bell %d rings somebody else: %v", peer, err)
		}
	}
	for peer := range testPeers {
		if peer != own {
			expectBell(peer)
		}
	}
	expectBell(own)
}

func TestAClientThatNeverReadsCanBeHungUpOn(t *testing.T) {
	client, hangUp := connect(t, newServer(t), 1)
	expect(t, client, 0)
	hangUp()
	messages := 1
	for ; ; messages++ {
		if length, _ := unix.Read(client, make([]byte, 8)); length <= 0 {
			break
		}
	}
	if messages >= testPeers {
		t.Fatalf("all %d messages were sent, so the server never waited", messages)
	}
}
