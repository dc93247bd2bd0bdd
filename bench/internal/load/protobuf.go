package load

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// The tags of remote write 1.0: a field number, shifted, and a wire type.
const (
	tagSeries      = 1<<3 | 2
	tagLabel       = 1<<3 | 2
	tagLabelName   = 1<<3 | 2
	tagLabelValue  = 2<<3 | 2
	tagSample      = 2<<3 | 2
	tagSampleValue = 1<<3 | 1
	tagSampleTime  = 2 << 3
)

// Labels is a label set in the form that a remote-write request holds it.
type Labels []byte

// EncodeLabels encodes labels, sorted by name as the protocol demands.
func EncodeLabels(labels series.Labels) Labels {
	var dst Labels
	for _, name := range labels.Names() {
		dst = dst.Append(name, labels[name])
	}
	return dst
}

// Append adds a label, whose name must sort after those already there.
func (l Labels) Append(name, value string) Labels {
	l = appendHeader(l, tagLabel, fieldSize(len(name))+fieldSize(len(value)))
	l = append(appendHeader(l, tagLabelName, len(name)), name...)
	return append(appendHeader(l, tagLabelValue, len(value)), value...)
}

func appendSeries(dst []byte, labels Labels, times []int64, values []float64) []byte {
	size := len(labels)
	for i, t := range times {
		size += fieldSize(sampleSize(t, values[i]))
	}
	dst = append(appendHeader(dst, tagSeries, size), labels...)
	for i, t := range times {
		dst = appendSample(dst, t, values[i])
	}
	return dst
}

func appendSample(dst []byte, t int64, v float64) []byte {
	dst = appendHeader(dst, tagSample, sampleSize(t, v))
	// Real senders leave out a zero, as protobuf does with every default.
	if raw := math.Float64bits(v); raw != 0 {
		dst = binary.LittleEndian.AppendUint64(append(dst, tagSampleValue), raw)
	}
	return binary.AppendUvarint(append(dst, tagSampleTime), uint64(t))
}

func sampleSize(t int64, v float64) int {
	size := 1 + varintSize(uint64(t))
	if math.Float64bits(v) != 0 {
		size += 1 + 8
	}
	return size
}

func appendHeader(dst []byte, tag byte, size int) []byte {
	return binary.AppendUvarint(append(dst, tag), uint64(size))
}

func fieldSize(payload int) int { return 1 + varintSize(uint64(payload)) + payload }

func varintSize(x uint64) int { return (bits.Len64(x|1) + 6) / 7 }
