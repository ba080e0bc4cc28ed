package region

import (
	"errors"
	"sync/atomic"
	"unsafe"
)

// ErrCorrupt means that the guest has broken the protocol, so that nothing more can be exchanged with it.
var ErrCorrupt = errors.New("the guest corrupted its control region")

// layout holds the offsets of one pipe.
type layout struct{ written, read, data, capacity int }

var (
	toGuest = layout{written: 0, read: 64, data: 64 << 10, capacity: 64 << 10}
	toNode  = layout{written: 128, read: 192, data: 128 << 10, capacity: 128 << 10}
)

// pipe is one end of a byte pipe in shared memory. It never blocks. The other end may write anything there
// at any time, so this end's own count is kept outside, and the other's is loaded once and then checked.
type pipe struct {
	written, read *atomic.Uint64
	data          []byte
	count         uint64
}

func newPipe(memory []byte, at layout) pipe {
	return pipe{
		written: (*atomic.Uint64)(unsafe.Pointer(&memory[at.written])),
		read:    (*atomic.Uint64)(unsafe.Pointer(&memory[at.read])),
		data:    memory[at.data : at.data+at.capacity],
	}
}

// put writes as much as fits.
func (p *pipe) put(bytes []byte) (int, error) {
	capacity := uint64(len(p.data))
	read := p.read.Load()
	if read > p.count || p.count-read > capacity {
		return 0, ErrCorrupt
	}
	bytes = bytes[:min(uint64(len(bytes)), capacity-(p.count-read))]
	copied := copy(p.data[p.count%capacity:], bytes)
	copy(p.data, bytes[copied:])
	p.count += uint64(len(bytes))
	p.written.Store(p.count)
	return len(bytes), nil
}

// take returns a copy of all that the pipe holds.
func (p *pipe) take() ([]byte, error) {
	capacity := uint64(len(p.data))
	written := p.written.Load()
	if written < p.count || written-p.count > capacity {
		return nil, ErrCorrupt
	}
	bytes := make([]byte, written-p.count)
	copied := copy(bytes, p.data[p.count%capacity:])
	copy(bytes[copied:], p.data)
	p.count = written
	p.read.Store(written)
	return bytes, nil
}
