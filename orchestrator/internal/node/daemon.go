package node

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"sure/orchestrator/internal/awake"
	"sure/orchestrator/internal/backoff"
	"sure/orchestrator/internal/child"
	"sure/orchestrator/internal/logs"
	"sure/orchestrator/internal/wire"
)

// daemon is a keeper or a gateway: a process that takes one command a line at its descriptor 3.
type daemon struct {
	*child.Process
	conn     *net.UnixConn
	notices  *bufio.Scanner
	output   *logs.Splitter
	sequence uint64
	answered bool
}

// startDaemon passes descriptor as the process's descriptor 4. Its output goes to say.
func startDaemon(path string, descriptor int, say func(line string)) (*daemon, error) {
	conn, theirs, err := child.SocketPair()
	if err != nil {
		return nil, err
	}
	defer unix.Close(theirs)
	output := logs.NewSplitter(say)
	process, err := child.Start([]string{path}, output, theirs, descriptor)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &daemon{Process: process, conn: conn, notices: bufio.NewScanner(conn), output: output}, nil
}

func (d *daemon) nextSequence() uint64 {
	d.sequence++
	return d.sequence
}

var (
	errFrozen = fmt.Errorf("did not answer for %v", frozenAfter)
	// The process has ended or is about to, and its exit status will say more than this.
	errGone = errors.New("hung up")
)

// killedError is the end of a daemon that was killed from outside.
type killedError struct{ hadAnswered bool }

func (killedError) Error() string { return "was killed by SIGKILL" }

// ask sends a command that bears the last sequence number, and waits for its answer. After an error, all
// that is left to do is to stop the daemon.
func (d *daemon) ask(ctx context.Context, command any, descriptors ...int) (notice wire.HostNotice, _ error) {
	ctx, cancel := awake.WithTimeout(ctx, frozenAfter, errFrozen)
	defer cancel()
	defer context.AfterFunc(ctx, func() { d.conn.Close() })()
	if d.tell(command, descriptors...) != nil || !d.notices.Scan() {
		if ctx.Err() != nil {
			return notice, context.Cause(ctx)
		}
		return notice, errGone
	}
	if json.Unmarshal(d.notices.Bytes(), &notice) != nil || !notice.Answers(d.sequence) {
		return notice, fmt.Errorf("gave the wrong answer %.100q", d.notices.Bytes())
	}
	d.answered = true
	return notice, nil
}

func (d *daemon) tell(command any, descriptors ...int) error {
	line, err := json.Marshal(command)
	if err != nil {
		return err
	}
	return child.Send(d.conn, append(line, '\n'), descriptors...)
}

// stop kills and reaps the process. It returns why the daemon is no more, given what went wrong.
func (d *daemon) stop(cause error) error {
	if cause == errGone {
		// Let it finish saying why.
		select {
		case <-d.Done():
		case <-time.After(time.Second):
		}
	}
	d.Kill()
	<-d.Done()
	d.conn.Close()
	d.output.Flush()
	switch {
	case cause != errGone:
		return cause
	case d.KilledFromOutside():
		return killedError{hadAnswered: d.answered}
	}
	return errors.New(d.Ending())
}

// supervise calls run again and again until ctx ends. run returns why its process is no more.
func supervise(ctx context.Context, say func(line string), run func() error) {
	var failures backoff.Backoff
	for {
		started := time.Now()
		err := run()
		if ctx.Err() != nil {
			return
		}
		say(fmt.Sprintf("%v; starting another", err))
		if killed := (killedError{}); errors.As(err, &killed) && failures.Excuses(killed.hadAnswered) {
			continue
		}
		if !awake.Sleep(ctx, failures.After(time.Since(started))) {
			return
		}
	}
}
