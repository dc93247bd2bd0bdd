package load

import (
	"context"
	"encoding/binary"

	"github.com/golang/snappy"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// The tags of remote write 2.0 that 1.0 lacks.
const (
	tagSymbol     = 4<<3 | 2
	tagSeriesV2   = 5<<3 | 2
	tagReferences = 1<<3 | 2
	tagMetadata   = 5<<3 | 2
)

// Symbols numbers the names and values of a whole load, so that a request's own
// table is built without hashing. The zero value is empty.
type Symbols struct {
	numbers map[string]int
	texts   []string
}

// References is a label set as numbers in its Symbols: names and values in turn.
type References []int

// Encode numbers labels. It must not be called once a writer uses s.
func (s *Symbols) Encode(labels series.Labels) References {
	if s.numbers == nil {
		s.numbers = map[string]int{}
	}
	var refs References
	for _, name := range labels.Names() {
		for _, text := range [...]string{name, labels[name]} {
			if _, known := s.numbers[text]; !known {
				s.numbers[text], s.texts = len(s.texts), append(s.texts, text)
			}
			refs = append(refs, s.numbers[text])
		}
	}
	return refs
}

// WriterV2 is the [Poster] of remote write 2.0.
type WriterV2 struct {
	poster
	texts []string
	// places holds each symbol's place in this request's table, or 0.
	places              []uint64
	listed              uint64
	table, series       []byte
	refs, entry, packed []byte
}

// NewWriterV2 returns a writer to the server at baseURL.
func NewWriterV2(baseURL string, symbols *Symbols) *WriterV2 {
	// The table begins with the empty string.
	w := &WriterV2{texts: symbols.texts, places: make([]uint64, len(symbols.texts)), table: appendHeader(nil, tagSymbol, 0)}
	header := remoteWriteHeader(protobufType+";proto=io.prometheus.write.v2.Request", "2.0.0")
	w.poster = newPoster(baseURL+remoteWritePath, header, func() []byte {
		w.table = append(w.table, w.series...)
		w.packed = snappy.Encode(w.packed[:cap(w.packed)], w.table)
		w.table, w.series, w.listed = appendHeader(w.table[:0], tagSymbol, 0), w.series[:0], 0
		clear(w.places)
		return w.packed
	})
	return w
}

// AddSample queues a sample with blank metadata, as Prometheus does by default.
func (w *WriterV2) AddSample(ctx context.Context, labels References, millis int64, value float64) {
	w.refs = w.refs[:0]
	for _, n := range labels {
		if w.places[n] == 0 {
			w.listed++
			w.places[n] = w.listed
			w.table = append(appendHeader(w.table, tagSymbol, len(w.texts[n])), w.texts[n]...)
		}
		w.refs = binary.AppendUvarint(w.refs, w.places[n])
	}
	w.entry = append(appendHeader(w.entry[:0], tagReferences, len(w.refs)), w.refs...)
	w.entry = appendHeader(appendSample(w.entry, millis, value), tagMetadata, 0)
	w.series = append(appendHeader(w.series, tagSeriesV2, len(w.entry)), w.entry...)
	w.queued(ctx, 1)
}
