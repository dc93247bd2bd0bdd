package importer

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

const (
	readPath      = "/api/v1/read"
	streamedType  = "application/x-streamed-protobuf"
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

type selector []*labels.Matcher

func (s selector) String() string {
	texts := make([]string, len(s))
	for i, m := range s {
		texts[i] = m.String()
	}
	return "{" + strings.Join(texts, ",") + "}"
}

func (s selector) matches(ls []prompb.Label) bool {
	return !slices.ContainsFunc(s, func(m *labels.Matcher) bool {
		if i := slices.IndexFunc(ls, func(l prompb.Label) bool { return l.Name == m.Name }); i >= 0 {
			return !m.Matches(ls[i].Value)
		}
		return !m.Matches("")
	})
}

// read yields the chunks in a span of the series that match any selector, each once. An error comes last.
func (s *source) read(ctx context.Context, selectors []selector, span downsample.Span) iter.Seq2[*prompb.ChunkedSeries, error] {
	return func(yield func(*prompb.ChunkedSeries, error) bool) {
		reply, err := s.openRead(ctx, selectors, span)
		if err != nil {
			yield(nil, err)
			return
		}
		defer reply.Body.Close()
		for frames := (frameReader{in: bufio.NewReader(reply.Body)}); ; {
			frame, err := frames.next()
			if err != nil {
				yield(nil, transientError{fmt.Errorf("the answer from %s broke off: %w", s, err)})
			}
			if frame == nil {
				return
			}
			earlier := selectors[:min(uint64(frame.QueryIndex), uint64(len(selectors)))]
			for _, series := range frame.ChunkedSeries {
				isRepeat := slices.ContainsFunc(earlier, func(s selector) bool { return s.matches(series.Labels) })
				if !isRepeat && !yield(series, nil) {
					return
				}
			}
		}
	}
}

func (s *source) openRead(ctx context.Context, selectors []selector, span downsample.Span) (*http.Response, error) {
	request := prompb.ReadRequest{AcceptedResponseTypes: []prompb.ReadRequest_ResponseType{prompb.ReadRequest_STREAMED_XOR_CHUNKS}}
	for _, matchers := range selectors {
		query := &prompb.Query{StartTimestampMs: span.Lo + 1, EndTimestampMs: span.Hi}
		for _, m := range matchers {
			query.Matchers = append(query.Matchers, &prompb.LabelMatcher{Type: matchTypes[m.Type], Name: m.Name, Value: m.Value})
		}
		request.Queries = append(request.Queries, query)
	}
	message, err := request.Marshal()
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {"application/x-protobuf"}, "Content-Encoding": {"snappy"}, "X-Prometheus-Remote-Read-Version": {"0.1.0"}}
	reply, err := s.send(ctx, http.MethodPost, readPath, nil, header, bytes.NewReader(snappy.Encode(nil, message)))
	if err == nil && !strings.HasPrefix(reply.Header.Get("Content-Type"), streamedType) {
		reply.Body.Close()
		return nil, fmt.Errorf("%s%s does not answer with streamed chunks, as a Prometheus does, but with %.100q", s, readPath, reply.Header.Get("Content-Type"))
	}
	return reply, err
}

// A frameReader decodes frames: each is a length, a big-endian CRC-32C and a ChunkedReadResponse.
type frameReader struct {
	in    *bufio.Reader
	frame bytes.Buffer
}

// next returns nil at the end.
func (r *frameReader) next() (*prompb.ChunkedReadResponse, error) {
	size, err := binary.ReadUvarint(r.in)
	switch {
	case errors.Is(err, io.EOF):
		return nil, nil
	case err != nil:
		return nil, err
	case size > maxFrameBytes:
		return nil, fmt.Errorf("a frame has %d bytes, over the limit of %d", size, maxFrameBytes)
	}
	r.frame.Reset()
	if _, err := io.CopyN(&r.frame, r.in, crc32.Size+int64(size)); errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	if checksum := binary.BigEndian.Uint32(r.frame.Next(crc32.Size)); crc32.Checksum(r.frame.Bytes(), castagnoli) != checksum {
		return nil, errors.New("a frame fails its checksum")
	}
	var response prompb.ChunkedReadResponse
	if err := response.Unmarshal(r.frame.Bytes()); err != nil {
		return nil, err
	}
	return &response, nil
}
