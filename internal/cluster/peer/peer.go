// Package peer carries calls between the nodes of a cluster.
//
// A call is an [Opening], which the other node accepts or refuses before anything else is
// said, and then any number of messages both ways. What they mean is the topic's business.
// Between nodes a call is a gRPC stream; within one it is a [Pipe], so that a node's own
// shards need no code of their own.
//
// All nodes derive one key from the cluster's secret, and talk only to a holder of it.
package peer

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"
)

// A Stream is one end of a call. One goroutine may send while another receives.
type Stream interface {
	// Send keeps its argument. Once the other end has ended, it may fail or lose the message.
	Send(message []byte) error
	// Recv gives io.EOF once the callee has ended well, and otherwise the error that it ended with.
	Recv() ([]byte, error)
}

// An Opening says what a call is about.
type Opening struct {
	Topic  string
	Shards []int
}

// A Callee accepts a call or refuses it. The context ends when the caller goes.
type Callee func(context.Context, Opening) (Answer, error)

// An Answer is an accepted call.
type Answer struct {
	// Serve is run exactly once.
	Serve func(Stream) error
	// Until cuts the call off with its cause, also while Serve waits for the caller.
	Until context.Context
}

// Recover is deferred, and makes an error of a panic. That then ends only its call, as net/http would a request.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("internal error: %v\n%s", cause, debug.Stack())
	}
}

func (a Answer) run(s Stream) error {
	ended := make(chan error, 1)
	go func() {
		var err error
		defer func() { ended <- err }()
		defer Recover(&err)
		err = a.Serve(s)
	}()
	select {
	case err := <-ended:
		if err == nil || a.Until.Err() == nil {
			return err
		}
	case <-a.Until.Done():
	}
	return context.Cause(a.Until)
}

// pipeDepth is how many messages may wait, as they would in a connection's buffers.
const pipeDepth = 4

// Pipe makes a call within the process. It ends with ctx.
func Pipe(ctx context.Context, callee Callee, o Opening) (Stream, error) {
	answer, err := callee(ctx, o)
	if err != nil {
		return nil, err
	}
	there, back := make(chan []byte, pipeDepth), make(chan []byte, pipeDepth)
	answered, end := context.WithCancelCause(ctx)
	go func() {
		if err := answer.run(pipeEnd{answered, there, back}); err != nil {
			end(err)
		}
		end(io.EOF)
	}()
	return pipeEnd{answered, back, there}, nil
}

type pipeEnd struct {
	// other ends when the other end does.
	other context.Context
	in    <-chan []byte
	out   chan<- []byte
}

func (p pipeEnd) Send(message []byte) error {
	if p.other.Err() == nil {
		select {
		case p.out <- message:
			return nil
		case <-p.other.Done():
		}
	}
	return context.Cause(p.other)
}

func (p pipeEnd) Recv() ([]byte, error) {
	select {
	case message := <-p.in:
		return message, nil
	case <-p.other.Done():
	}
	select {
	case message := <-p.in:
		return message, nil
	default:
		return nil, context.Cause(p.other)
	}
}
