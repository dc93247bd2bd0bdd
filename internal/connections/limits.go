// Package connections keeps slow and numerous clients from wearing a port out.
//
// At any moment the server is either working for a connection or waiting for it: for
// a request, for more of a body, or for room to write an answer. Each wait has a time
// limit, and nothing else has, so a stream or an upload lasts as long as it moves.
// A full port closes the connection that it has waited for longest to let a new one
// in, so stalled connections cannot keep others out.
package connections

import "time"

// Limits bound the clients of one port.
type Limits struct {
	Connections int
	// Header is the time for a TLS handshake, and for a request's header.
	Header time.Duration
	// Body is how far a body of known length may fall behind a pace of 1,000 bytes a second.
	Body time.Duration
	// Idle is the longest pause between requests, or in a body of unknown length such as a gRPC stream's.
	Idle time.Duration
	// Answer is the time for a client to take the next part of an answer.
	Answer time.Duration
}

const (
	maxHeaderBytes = 128 << 10
	timePerByte    = time.Millisecond
	answerPart     = 256 << 10
	// pingAfter is the silence after which an HTTP/2 client must show that it is there.
	pingAfter = time.Minute

	maxConnections = 1 << 15
	// Each of two ports gets a quarter of the open files, which leaves half to the store.
	filesPerConnection = 4
	// A connection takes about an eighth of this.
	budgetPerConnection = 256 << 10
)

// DefaultLimits suit a process with a budget of so many bytes, or with none if that is 0.
func DefaultLimits(memory int64) Limits {
	connections := min(maxConnections, openFileLimit()/filesPerConnection)
	if memory > 0 {
		connections = min(connections, uint64(memory)/budgetPerConnection)
	}
	return Limits{
		Connections: int(max(connections, 1)),
		Header:      10 * time.Second,
		Body:        30 * time.Second,
		Idle:        10 * time.Minute, // longer than clients' own, so that they close first
		Answer:      2 * time.Minute,
	}
}
