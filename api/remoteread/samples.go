package remoteread

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const (
	fieldResults = 1 // of a ReadResponse
	fieldSeries  = 1 // of a QueryResult
	fieldSamples = 2 // of a TimeSeries

	// A message is held, copied as it grows, and compressed.
	copiesOfMessage = 3
	// Memory is claimed each time that a message has grown by so much.
	claimStep = 16 << 10
	// lengthBytes are kept for the length of a field whose content is yet to come.
	lengthBytes = 5
)

// sendSamples answers with one ReadResponse.
func (h *handler) sendSamples(ctx context.Context, out *output, queries []*prompb.Query) error {
	r := response{limit: h.MaxSampleBytes, memory: h.NewClaim()}
	defer r.memory.Release()
	for _, q := range queries {
		result := r.begin(fieldResults)
		if err := h.eachSeries(ctx, q, r.addSeries); err != nil {
			return err
		}
		r.end(result)
	}
	out.Header().Set("Content-Type", "application/x-protobuf")
	out.Header().Set("Content-Encoding", "snappy")
	_, err := out.Write(s2.EncodeSnappy(nil, r.message))
	return err
}

// A response is a ReadResponse, encoded as its samples are read.
type response struct {
	message        []byte
	limit, claimed int
	memory         *view.Claim
	it             chunkenc.Iterator
}

// begin starts a field that holds a message, and returns where that starts.
func (r *response) begin(field protowire.Number) (content int) {
	r.message = append(protowire.AppendTag(r.message, field, protowire.BytesType), make([]byte, lengthBytes)...)
	return len(r.message)
}

// end fills in a field's length. A varint may be longer than it needs to be.
func (r *response) end(content int) {
	length := len(r.message) - content
	for i := range lengthBytes {
		r.message[content-lengthBytes+i] = byte(length>>(7*i)) | 0x80
	}
	r.message[content-1] &^= 0x80
}

func (r *response) addSeries(s storage.Series) error {
	r.it = s.Iterator(r.it)
	kind := r.it.Next()
	if kind == chunkenc.ValNone {
		return r.it.Err()
	}
	series := r.begin(fieldSeries)
	err := r.addFields(&prompb.TimeSeries{Labels: prompb.FromLabels(s.Labels(), nil)})
	for ; kind != chunkenc.ValNone && err == nil; kind = r.it.Next() {
		switch kind {
		case chunkenc.ValFloat:
			r.addFloat(r.it.At())
		case chunkenc.ValHistogram:
			err = r.addFields(&prompb.TimeSeries{Histograms: []prompb.Histogram{prompb.FromIntHistogram(r.it.AtHistogram(nil))}})
		default:
			err = r.addFields(&prompb.TimeSeries{Histograms: []prompb.Histogram{prompb.FromFloatHistogram(r.it.AtFloatHistogram(nil))}})
		}
		if err == nil && len(r.message) > r.claimed {
			err = r.claim()
		}
	}
	if r.end(series); err != nil {
		return err
	}
	return r.it.Err()
}

func (r *response) addFields(series *prompb.TimeSeries) error {
	fields, err := series.Marshal()
	r.message = append(r.message, fields...)
	return err
}

// addFloat always writes the value: the generated code would take -0 for the default, and leave it out.
func (r *response) addFloat(t int64, v float64) {
	const sampleTag, valueTag, timeTag = fieldSamples<<3 | 2, 1<<3 | 1, 2 << 3
	r.message = append(r.message, sampleTag, byte(10+protowire.SizeVarint(uint64(t))), valueTag)
	r.message = protowire.AppendVarint(append(protowire.AppendFixed64(r.message, math.Float64bits(v)), timeTag), uint64(t))
}

func (r *response) claim() error {
	if len(r.message) > r.limit {
		return fmt.Errorf("%w: the samples exceed the limit of %d bytes; ask for less, or for streamed chunks", errBadRequest, r.limit)
	}
	more := min(len(r.message)+claimStep, r.limit) - r.claimed
	r.claimed += more
	if err := r.memory.Take(copiesOfMessage * more); err != nil {
		return err
	}
	if cap(r.message) < r.claimed {
		// By itself a large slice grows a quarter at a time, and so is copied five times over.
		r.message = slices.Grow(r.message, max(claimStep, len(r.message)*2/3))
	}
	return nil
}
