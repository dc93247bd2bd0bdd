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
	"io"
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

// A Callee accepts a call or refuses it. What it returns is run exactly once, and is the call.
type Callee func(Opening) (func(context.Context, Stream) error, error)

// pipeDepth is how many messages may wait, as they would in a connection's buffers.
const pipeDepth = 4

// Pipe makes a call within the process. It ends with ctx.
func Pipe(ctx context.Context, callee Callee, o Opening) (Stream, error) {
	serve, err := callee(o)
	if err != nil {
		return nil, err
	}
	there, back := make(chan []byte, pipeDepth), make(chan []byte, pipeDepth)
	answered, end := context.WithCancelCause(ctx)
	go func() {
		if err := survive(ctx, serve, pipeEnd{ctx, there, back}); err != nil {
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
