package importer

import (
	"fmt"
	"io"
	"math"

	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// requestBytes is the size at which a request ends, and the next goes on with its last series.
const requestBytes = 256 << 10

// Fields of remote write 1.0.
const (
	fieldSeries                             = 1
	fieldSamples, fieldHistograms           = 2, 4
	fieldValue, fieldTime, valueAndTimeTags = 1, 2, 2
)

// A requestWriter turns chunks into remote-write requests, each after its length. Chunks are decoded here
// and not in the server, because Prometheus's decoders trust the sizes that they read.
type requestWriter struct {
	out          io.Writer
	span         downsample.Span // chunks may reach beyond it
	it           chunkenc.Iterator
	labels, data []byte // of the series in hand
	request      []byte
}

func (w *requestWriter) addSeries(series *prompb.ChunkedSeries) (err error) {
	if w.labels, err = (&prompb.TimeSeries{Labels: series.Labels}).Marshal(); err != nil {
		return err
	}
	for _, c := range series.Chunks {
		if err := w.addChunk(c); err != nil {
			return err
		}
	}
	return w.endSeries()
}

func (w *requestWriter) addChunk(c prompb.Chunk) error {
	const headerBytes = 3 // Prometheus panics at less.
	chunk, err := chunkenc.FromData(chunkenc.Encoding(c.Type), c.Data)
	if err != nil || len(c.Data) < headerBytes {
		return fmt.Errorf("the source sent a chunk of type %d and %d bytes, which cannot be read", c.Type, len(c.Data))
	}
	w.it = chunk.Iterator(w.it)
	for kind := w.it.Next(); kind != chunkenc.ValNone && err == nil; kind = w.it.Next() {
		if !w.span.Contains(w.it.AtT()) {
			continue
		}
		if err = w.addSample(kind); err == nil && len(w.data) >= requestBytes {
			err = w.endSeries()
		}
	}
	if w.it.Err() != nil {
		return fmt.Errorf("the source sent a damaged chunk: %w", w.it.Err())
	}
	return err
}

func (w *requestWriter) addSample(kind chunkenc.ValueType) error {
	var h prompb.Histogram
	switch kind {
	case chunkenc.ValHistogram:
		h = prompb.FromIntHistogram(w.it.AtHistogram(nil))
	case chunkenc.ValFloatHistogram:
		h = prompb.FromFloatHistogram(w.it.AtFloatHistogram(nil))
	default:
		// The generated code would turn -0 into 0.
		t, v := w.it.At()
		b := protowire.AppendTag(w.data, fieldSamples, protowire.BytesType)
		b = append(b, byte(valueAndTimeTags+protowire.SizeFixed64()+protowire.SizeVarint(uint64(t))))
		b = protowire.AppendFixed64(protowire.AppendTag(b, fieldValue, protowire.Fixed64Type), math.Float64bits(v))
		w.data = protowire.AppendVarint(protowire.AppendTag(b, fieldTime, protowire.VarintType), uint64(t))
		return nil
	}
	message, err := h.Marshal()
	w.data = protowire.AppendBytes(protowire.AppendTag(w.data, fieldHistograms, protowire.BytesType), message)
	return err
}

func (w *requestWriter) endSeries() error {
	if len(w.data) > 0 {
		w.request = protowire.AppendVarint(protowire.AppendTag(w.request, fieldSeries, protowire.BytesType), uint64(len(w.labels)+len(w.data)))
		w.request, w.data = append(append(w.request, w.labels...), w.data...), w.data[:0]
	}
	if len(w.request) < requestBytes {
		return nil
	}
	return w.flush()
}

func (w *requestWriter) flush() error {
	_, err := w.out.Write(protowire.AppendBytes(nil, w.request))
	w.request = w.request[:0]
	return err
}
