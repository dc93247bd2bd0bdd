package promapi

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/golang/snappy"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// ReadForm is the form of an answer to a remote read.
type ReadForm uint64

// The forms, numbered as in the protocol.
const (
	Samples ReadForm = iota
	Chunks
)

// Read copies the undecoded answer to a remote read of the series with a label's value.
func (c *Client) Read(ctx context.Context, dst io.Writer, form ReadForm, start, end time.Time, label, value string) error {
	matcher := appendBytes(appendBytes(nil, 2, []byte(label)), 3, []byte(value))
	query := appendBytes(appendVarint(appendVarint(nil, 1, uint64(start.UnixMilli())), 2, uint64(end.UnixMilli())), 3, matcher)
	body := snappy.Encode(nil, appendVarint(appendBytes(nil, 1, query), 2, uint64(form)))
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.baseURL+"/api/v1/read", bytes.NewReader(body))
	if err != nil {
		return err
	}
	return c.do(dst, req)
}

func appendBytes(dst []byte, number protowire.Number, payload []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), payload)
}

func appendVarint(dst []byte, number protowire.Number, v uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.VarintType), v)
}

// DecodeSamples decodes an answer in the form [Samples].
func DecodeSamples(body []byte) (series.Set, error) {
	response, err := snappy.Decode(nil, body)
	w := walker{err}
	var set series.Set
	for _, message := range w.all(w.one(response, 1), 1) {
		s := series.Series{Labels: series.Labels{}}
		for _, label := range w.all(message, 1) {
			s.Labels[string(w.one(label, 1))] = string(w.one(label, 2))
		}
		for _, sample := range w.all(message, 2) {
			// A field that is left out reads as zero.
			bits, _ := protowire.ConsumeFixed64(w.one(sample, 1))
			millis, _ := protowire.ConsumeVarint(w.one(sample, 2))
			s.Append(int64(millis), math.Float64frombits(bits))
		}
		set = append(set, s)
	}
	return set, w.err
}

// CountChunked counts the samples of an answer in the form [Chunks], by what each chunk says of itself.
func CountChunked(body []byte) (int, error) {
	const checksumBytes = 4
	var w walker
	samples := 0
	for len(body) > 0 {
		size, n := protowire.ConsumeVarint(body)
		if n < 0 || uint64(len(body)-n) < checksumBytes+size {
			return 0, io.ErrUnexpectedEOF
		}
		body = body[n+checksumBytes:]
		for _, message := range w.all(body[:size], 1) {
			for _, chunk := range w.all(message, 2) {
				data := w.one(chunk, 4)
				if len(data) < 2 {
					return 0, errors.New("a chunk has no count")
				}
				samples += int(binary.BigEndian.Uint16(data))
			}
		}
		body = body[size:]
	}
	return samples, w.err
}

// A walker finds fields in protobuf messages, and keeps the first fault.
type walker struct{ err error }

// all returns the values of a field, without their tags and lengths.
func (w *walker) all(message []byte, wanted protowire.Number) (values [][]byte) {
	for len(message) > 0 && w.err == nil {
		number, kind, size := protowire.ConsumeField(message)
		if w.err = protowire.ParseError(size); w.err != nil {
			return nil
		}
		if value := message[protowire.SizeTag(number):size]; number == wanted {
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			values = append(values, value)
		}
		message = message[size:]
	}
	return values
}

func (w *walker) one(message []byte, wanted protowire.Number) []byte {
	if values := w.all(message, wanted); len(values) > 0 {
		return values[0]
	}
	return nil
}
