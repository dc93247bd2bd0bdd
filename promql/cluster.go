package promql

import "context"

// Owners are the nodes that hold a cluster's series. All series with the same labels lie with one of them.
type Owners interface {
	// Converse returns a stream to [Engine.Answer] on each owner, or an error unless
	// they have all the shards between them. The streams end with ctx.
	Converse(ctx context.Context) ([]Stream, error)
	// Retry runs a read, and again if it fails by finding damage that is then set aside.
	Retry(read func() error) error
}

// A Stream carries messages both ways, in order.
type Stream interface {
	// Send keeps its argument.
	Send(message []byte) error
	// Recv fails with the error that the other end has ended with.
	Recv() ([]byte, error)
}
