package peer

import (
	"github.com/klauspost/compress/s2"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/mem"
)

type messenger interface {
	SendMsg(any) error
	RecvMsg(any) error
}

// A wire compresses messages, most of whose bytes are labels that repeat, and counts what is left.
type wire struct {
	messenger
	sent, received prometheus.Counter
}

func (n *Network) counted(m messenger, topic string) wire {
	return wire{m, n.sent.WithLabelValues(topic), n.received.WithLabelValues(topic)}
}

func (w wire) Send(message []byte) error {
	message = s2.Encode(nil, message)
	w.sent.Add(float64(len(message)))
	return w.SendMsg(message)
}

func (w wire) Recv() (message []byte, err error) {
	if err := w.RecvMsg(&message); err != nil {
		return nil, err
	}
	w.received.Add(float64(len(message)))
	return s2.Decode(nil, message)
}

type bytesCodec struct{}

func (bytesCodec) Name() string { return "bytes" }

func (bytesCodec) Marshal(message any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(message.([]byte))}, nil
}

func (bytesCodec) Unmarshal(data mem.BufferSlice, message any) error {
	*message.(*[]byte) = data.Materialize()
	return nil
}
