package export

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"slices"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
)

const (
	readPath      = "/api/v1/read"
	maxFrameBytes = 256 << 20 // a frame is about 1 MiB, or one chunk of wide histograms
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	matchTypes = map[labels.MatchType]prompb.LabelMatcher_Type{
		labels.MatchEqual:     prompb.LabelMatcher_EQ,
		labels.MatchNotEqual:  prompb.LabelMatcher_NEQ,
		labels.MatchRegexp:    prompb.LabelMatcher_RE,
		labels.MatchNotRegexp: prompb.LabelMatcher_NRE,
	}
)

// openChunks asks for the samples from first through last, by streamed remote read.
func (e *exporter) openChunks(ctx context.Context, selectors []selector, first, last int64) (*union[[]prompb.Chunk], error) {
	return openUnion(readPath, selectors, func(s selector) (io.ReadCloser, error) {
		query := &prompb.Query{StartTimestampMs: first, EndTimestampMs: last}
		for _, m := range s {
			query.Matchers = append(query.Matchers, &prompb.LabelMatcher{Type: matchTypes[m.Type], Name: m.Name, Value: m.Value})
		}
		request := prompb.ReadRequest{
			Queries:               []*prompb.Query{query},
			AcceptedResponseTypes: []prompb.ReadRequest_ResponseType{prompb.ReadRequest_STREAMED_XOR_CHUNKS},
		}
		message, err := request.Marshal()
		if err != nil {
			return nil, err
		}
		header := http.Header{"Content-Type": {"application/x-protobuf"}, "Content-Encoding": {"snappy"}}
		return e.server.Post(ctx, readPath, header, snappy.Encode(nil, message))
	}, func(body io.Reader) readFunc[[]prompb.Chunk] {
		return (&chunkReader{in: bufio.NewReader(body)}).read
	})
}

// A chunkReader decodes frames: each is a length, a big-endian CRC-32C and a ChunkedReadResponse.
type chunkReader struct {
	in      *bufio.Reader
	frame   []byte
	unread  []*prompb.ChunkedSeries
	builder labels.ScratchBuilder
}

func (r *chunkReader) read() (labels.Labels, []prompb.Chunk, error) {
	for len(r.unread) == 0 {
		if err := r.readFrame(); err != nil {
			return labels.EmptyLabels(), nil, err
		}
	}
	series := r.unread[0]
	r.unread = r.unread[1:]
	return series.ToLabels(&r.builder, nil), series.Chunks, nil
}

func (r *chunkReader) readFrame() error {
	size, err := binary.ReadUvarint(r.in)
	switch {
	case errors.Is(err, io.EOF):
		return errNoMore
	case err != nil:
		return err
	case size > maxFrameBytes:
		return fmt.Errorf("a frame has %d bytes, over the limit of %d", size, maxFrameBytes)
	}
	n := crc32.Size + int(size)
	r.frame = slices.Grow(r.frame[:0], n)[:n]
	if _, err := io.ReadFull(r.in, r.frame); err != nil {
		return err
	}
	message := r.frame[crc32.Size:]
	if crc32.Checksum(message, castagnoli) != binary.BigEndian.Uint32(r.frame) {
		return errors.New("a frame fails its checksum")
	}
	var response prompb.ChunkedReadResponse
	if err := response.Unmarshal(message); err != nil {
		return err
	}
	r.unread = response.ChunkedSeries
	return nil
}
