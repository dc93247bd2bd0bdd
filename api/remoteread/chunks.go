package remoteread

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/storage"
)

// frameBytes is the size at which a series continues in another frame.
const frameBytes = 1 << 20

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// sendChunks answers with a stream of ChunkedReadResponse frames.
func (h *handler) sendChunks(ctx context.Context, out *output, queries []*prompb.Query) error {
	out.Header().Set("Content-Type", "application/x-streamed-protobuf; proto=prometheus.ChunkedReadResponse")
	for i, q := range queries {
		if err := h.eachSeries(ctx, q, func(s storage.Series) error { return writeSeries(out, i, s) }); err != nil {
			return err
		}
	}
	return nil
}

func writeSeries(out io.Writer, query int, s storage.Series) error {
	series := &prompb.ChunkedSeries{Labels: prompb.FromLabels(s.Labels(), nil)}
	frame := &prompb.ChunkedReadResponse{ChunkedSeries: []*prompb.ChunkedSeries{series}, QueryIndex: int64(query)}
	size := 0
	chunks := storage.NewSeriesToChunkEncoder(s).Iterator(nil)
	for chunks.Next() {
		if size >= frameBytes {
			if err := writeFrame(out, frame); err != nil {
				return err
			}
			series.Chunks, size = series.Chunks[:0], 0
		}
		meta := chunks.At()
		chunk := prompb.Chunk{
			MinTimeMs: meta.MinTime,
			MaxTimeMs: meta.MaxTime,
			Type:      prompb.Chunk_Encoding(meta.Chunk.Encoding()),
			Data:      meta.Chunk.Bytes(),
		}
		series.Chunks = append(series.Chunks, chunk)
		size += chunk.Size()
	}
	if err := chunks.Err(); err != nil || len(series.Chunks) == 0 {
		return err
	}
	return writeFrame(out, frame)
}

// writeFrame writes a message after its length and its big-endian CRC-32C.
func writeFrame(out io.Writer, frame *prompb.ChunkedReadResponse) error {
	message, err := frame.Marshal()
	if err != nil {
		return err
	}
	header := binary.AppendUvarint(nil, uint64(len(message)))
	header = binary.BigEndian.AppendUint32(header, crc32.Checksum(message, castagnoli))
	_, err = out.Write(append(header, message...))
	return err
}
