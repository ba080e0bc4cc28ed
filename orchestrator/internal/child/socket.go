package child

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// SocketPair returns our end of a new stream connection, and a blocking descriptor for a child. The caller
// closes that descriptor once it is handed over.
func SocketPair() (ours *net.UnixConn, theirs int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, -1, fmt.Errorf("cannot make a socket pair: %w", err)
	}
	file := os.NewFile(uintptr(pair[0]), "socket pair")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		unix.Close(pair[1])
		return nil, -1, err
	}
	return conn.(*net.UnixConn), pair[1], nil
}

// Send writes all of message. The descriptors travel with its first byte. Closing conn interrupts it.
func Send(conn *net.UnixConn, message []byte, descriptors ...int) error {
	var rights []byte
	if len(descriptors) > 0 {
		rights = unix.UnixRights(descriptors...)
	}
	for {
		sent, _, err := conn.WriteMsgUnix(message, rights, nil)
		// Linux lets a user have only RLIMIT_NOFILE descriptors in flight, and has no way to wait for room.
		if errors.Is(err, unix.ETOOMANYREFS) {
			time.Sleep(2 * time.Millisecond)
			continue
		}
		if err == nil && sent < len(message) {
			_, err = conn.Write(message[sent:])
		}
		return err
	}
}
