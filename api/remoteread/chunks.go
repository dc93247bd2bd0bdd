package remoteread

import (
	"bufio"
	"context"
	"encoding/binary"
	"hash/crc32"

	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

const (
	// frameBytes is the size at which a series continues in another frame.
	frameBytes = 1 << 20
	// sentBytes is how much is gathered for one write to the client.
	sentBytes       = 64 << 10
	samplesPerChunk = 120
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// sendChunks answers with a stream of ChunkedReadResponse frames.
func (h *handler) sendChunks(ctx context.Context, out *output, queries []*prompb.Query) error {
	out.Header().Set("Content-Type", "application/x-streamed-protobuf; proto=prometheus.ChunkedReadResponse")
	w := chunkWriter{out: bufio.NewWriterSize(out, sentBytes)}
	for i, q := range queries {
		w.frame = prompb.ChunkedReadResponse{ChunkedSeries: []*prompb.ChunkedSeries{&w.series}, QueryIndex: int64(i)}
		if err := h.eachSeries(ctx, q, w.writeSeries); err != nil {
			return err
		}
	}
	return w.out.Flush()
}

// A chunkWriter gathers the chunks of one series after another into frames.
type chunkWriter struct {
	out    *bufio.Writer
	frame  prompb.ChunkedReadResponse
	series prompb.ChunkedSeries
	// data holds the bytes of the series' chunks that are not yet written.
	data, message []byte
	it            chunkenc.Iterator
	times         []int64
	values        []float64
}

func (w *chunkWriter) writeSeries(s storage.Series) error {
	w.series.Labels, w.it = prompb.FromLabels(s.Labels(), w.series.Labels), s.Iterator(w.it)
	kind := w.it.Next()
	for kind == chunkenc.ValFloat {
		w.times, w.values = w.times[:0], w.values[:0]
		for ; kind == chunkenc.ValFloat && len(w.times) < samplesPerChunk; kind = w.it.Next() {
			t, v := w.it.At()
			w.times, w.values = append(w.times, t), append(w.values, v)
		}
		start := len(w.data)
		w.data = appendXOR(w.data, w.times, w.values)
		if err := w.add(prompb.Chunk{MinTimeMs: w.times[0], MaxTimeMs: w.times[len(w.times)-1], Type: prompb.Chunk_XOR, Data: w.data[start:]}); err != nil {
			return err
		}
	}
	if kind != chunkenc.ValNone {
		if err := w.addRest(kind); err != nil {
			return err
		}
	}
	if err := w.it.Err(); err != nil || len(w.series.Chunks) == 0 {
		return err
	}
	return w.writeFrame()
}

// addRest leaves a series to Prometheus's encoder from its first histogram on.
func (w *chunkWriter) addRest(current chunkenc.ValueType) error {
	rest := &storage.SeriesEntry{SampleIteratorFn: func(chunkenc.Iterator) chunkenc.Iterator { return &resumed{w.it, current} }}
	chunks := storage.NewSeriesToChunkEncoder(rest).Iterator(nil)
	for chunks.Next() {
		meta, start := chunks.At(), len(w.data)
		w.data = append(w.data, meta.Chunk.Bytes()...)
		if err := w.add(prompb.Chunk{MinTimeMs: meta.MinTime, MaxTimeMs: meta.MaxTime, Type: prompb.Chunk_Encoding(meta.Chunk.Encoding()), Data: w.data[start:]}); err != nil {
			return err
		}
	}
	return chunks.Err()
}

// resumed is an iterator whose first sample is the one that it has already reached.
type resumed struct {
	chunkenc.Iterator
	current chunkenc.ValueType
}

func (it *resumed) Next() (kind chunkenc.ValueType) {
	if kind, it.current = it.current, chunkenc.ValNone; kind == chunkenc.ValNone {
		return it.Iterator.Next()
	}
	return kind
}

func (w *chunkWriter) add(chunk prompb.Chunk) error {
	if w.series.Chunks = append(w.series.Chunks, chunk); len(w.data) < frameBytes {
		return nil
	}
	return w.writeFrame()
}

// writeFrame writes a message after its length and its big-endian CRC-32C.
func (w *chunkWriter) writeFrame() error {
	w.message = codec.Resize(w.message, w.frame.Size())
	if _, err := w.frame.MarshalToSizedBuffer(w.message); err != nil {
		return err
	}
	w.series.Chunks, w.data = w.series.Chunks[:0], w.data[:0]
	header := binary.AppendUvarint(w.out.AvailableBuffer(), uint64(len(w.message)))
	_, _ = w.out.Write(binary.BigEndian.AppendUint32(header, crc32.Checksum(w.message, castagnoli))) // The buffer keeps a failure.
	_, err := w.out.Write(w.message)
	return err
}
