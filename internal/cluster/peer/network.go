package peer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	// Nodes that could not understand each other would have another version here.
	service      = "rollcall.cluster.v1.Peer"
	topicHeader  = "rollcall-topic"
	shardsHeader = "rollcall-shard"

	// The largest request may become one message, with its labels spelled out.
	maxMessageBytes = 1 << 30
	windowBytes     = 1 << 20
	// A node that takes longer to accept a call is taken to be stuck.
	openTimeout = 3 * time.Second
	// A connection with calls on it is probed after this much silence, and closed after as much again.
	probeInterval = 10 * time.Second
)

var callDesc = grpc.StreamDesc{StreamName: "Call", ClientStreams: true, ServerStreams: true}

// A Network is a node's server, and its connections to the others.
type Network struct {
	server         *grpc.Server
	transport      credentials.TransportCredentials
	sent, received *prometheus.CounterVec

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn
}

// Serve takes the calls of those who know the secret, until Close.
func Serve(l net.Listener, secret string, callee Callee, registerer prometheus.Registerer) (*Network, error) {
	secure, err := mutualTLS(secret)
	if err != nil {
		return nil, err
	}
	counter := func(name, help string) *prometheus.CounterVec {
		return promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"topic"})
	}
	n := &Network{
		transport: credentials.NewTLS(secure), conns: map[string]*grpc.ClientConn{},
		sent:     counter("rollcall_cluster_sent_bytes_total", "Bytes of the messages to other nodes."),
		received: counter("rollcall_cluster_received_bytes_total", "Bytes of the messages from other nodes."),
	}
	n.server = grpc.NewServer(
		grpc.Creds(n.transport), grpc.ForceServerCodecV2(bytesCodec{}), grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.StaticStreamWindowSize(windowBytes), grpc.StaticConnWindowSize(16*windowBytes), grpc.ConnectionTimeout(probeInterval),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: probeInterval, Timeout: probeInterval}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: probeInterval / 2, PermitWithoutStream: true}),
	)
	desc := callDesc
	desc.Handler = func(_ any, stream grpc.ServerStream) error { return n.answer(callee, stream) }
	n.server.RegisterService(&grpc.ServiceDesc{ServiceName: service, Streams: []grpc.StreamDesc{desc}}, nil)
	go func() { _ = n.server.Serve(l) }() // It outlasts any failure but the listener's closing.
	return n, nil
}

// Close ends all calls, both ways.
func (n *Network) Close() {
	n.server.Stop()
	n.Keep(nil)
}

// Keep ends the calls to all nodes but those at some addresses.
func (n *Network) Keep(addresses []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for address, conn := range n.conns {
		if !slices.Contains(addresses, address) {
			_ = conn.Close() // fails only the second time
			delete(n.conns, address)
		}
	}
}

func (n *Network) answer(callee Callee, stream grpc.ServerStream) error {
	var o Opening
	ctx := stream.Context()
	for _, topic := range metadata.ValueFromIncomingContext(ctx, topicHeader) {
		o.Topic = topic
	}
	for _, spelled := range metadata.ValueFromIncomingContext(ctx, shardsHeader) {
		shard, err := strconv.Atoi(spelled)
		if err != nil {
			return err
		}
		o.Shards = append(o.Shards, shard)
	}
	answer, err := callee(ctx, o)
	if err == nil {
		_ = stream.SendHeader(metadata.Pairs(topicHeader, o.Topic)) // If it fails, so does the rest.
		err = answer.run(n.counted(stream, o.Topic))
	}
	if err == nil {
		return nil
	}
	stream.SetTrailer(trailerOf(err))
	return status.Error(codes.Aborted, "see the trailer")
}

func (n *Network) connect(address string) (conn *grpc.ClientConn, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if conn = n.conns[address]; conn != nil {
		return conn, nil
	}
	conn, err = grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(n.transport), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(bytesCodec{}), grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithStaticStreamWindowSize(windowBytes), grpc.WithStaticConnWindowSize(16*windowBytes),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: probeInterval, Timeout: probeInterval}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, MaxDelay: time.Second}, MinConnectTimeout: openTimeout,
		}),
	)
	if err == nil {
		n.conns[address] = conn
	}
	return conn, err
}

// Call returns once the node at an address has accepted. The call ends with ctx, which must end.
func (n *Network) Call(ctx context.Context, address string, o Opening) (Stream, error) {
	conn, err := n.connect(address)
	if err != nil {
		return nil, err
	}
	header := []string{topicHeader, o.Topic}
	for _, shard := range o.Shards {
		header = append(header, shardsHeader, strconv.Itoa(shard))
	}
	c := &caller{ctx: ctx, address: address}
	ctx, cancel := context.WithCancel(metadata.NewOutgoingContext(ctx, metadata.Pairs(header...)))
	stuck := time.AfterFunc(openTimeout, cancel)
	var accepted metadata.MD
	if c.stream, err = conn.NewStream(ctx, &callDesc, "/"+service+"/"+callDesc.StreamName); err == nil {
		c.wire = n.counted(c.stream, o.Topic)
		accepted, err = c.stream.Header()
	}
	switch {
	case !stuck.Stop():
		return nil, c.explain(fmt.Errorf("no answer within %v", openTimeout))
	case err != nil:
		return nil, c.explain(err)
	case accepted == nil:
		_, err = c.Recv()
		return nil, err
	}
	return c, nil
}

// A caller is the end of a call that began it.
type caller struct {
	wire
	ctx     context.Context
	stream  grpc.ClientStream
	address string
}

func (c *caller) Send(message []byte) error {
	err := c.wire.Send(message)
	if errors.Is(err, io.EOF) {
		// The callee has ended, and Recv will tell how.
		return nil
	}
	return c.explain(err)
}

func (c *caller) Recv() ([]byte, error) {
	message, err := c.wire.Recv()
	if err == nil || errors.Is(err, io.EOF) {
		return message, err
	}
	if told := errorIn(c.stream.Trailer()); told != nil && c.ctx.Err() == nil {
		return nil, told
	}
	return nil, c.explain(err)
}

// explain is for the failures of the connection.
func (c *caller) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	}
	return fmt.Errorf("%w: the node at %s: %s", ErrAway, c.address, status.Convert(err).Message())
}
