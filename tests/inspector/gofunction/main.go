// Runs instructions that hold WRPKRU while Go's runtime preempts, profiles, collects and handles faults.
package main

import (
	"fmt"
	"io"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
)

type node struct {
	next *node
	mark uint32
}

//go:noinline
func store(n *node) {
	n.mark = 0xef010f
}

// spin makes no call, so only a signal can preempt it, and only a register holds its node.
//
//go:noinline
func spin(n *node, rounds int) (sum uint32) {
	for range rounds {
		sum = sum*0x28ae0f + n.mark
		n.mark = 0x6cae0f
		n = n.next
	}
	return sum
}

func storeToNil() {
	defer func() {
		fault := recover()
		runtime.GC()
		callers := make([]uintptr, 16)
		frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
		for more := true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			fmt.Println(frame.Function, frame.Line)
		}
		fmt.Println(fault)
	}()
	store(nil)
}

func main() {
	storeToNil()
	if err := pprof.StartCPUProfile(io.Discard); err != nil {
		panic(err)
	}
	var collected atomic.Bool
	var workers sync.WaitGroup
	sums := make([]uint32, 3)
	for i := range sums {
		workers.Add(1)
		go func() {
			defer workers.Done()
			for first := true; first || !collected.Load(); first = false {
				ring := &node{mark: uint32(i)}
				ring.next = &node{next: ring}
				store(ring.next)
				sums[i] = spin(ring, 1_000_000)
			}
		}()
	}
	for range 8 {
		runtime.GC()
	}
	collected.Store(true)
	workers.Wait()
	fmt.Println(sums)
}
