package head

import (
	"math"
	"sync"
	"unsafe"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

const (
	tagRepeat = iota<<1 | 1
	tagInterval
	tagPlaces
	tagLate
	tagStart
	tagNote
	tagHistogram
	tagJump
	tagWidth = 4

	// asBits stands in for the decimal places after a value that is no decimal.
	asBits = math.MaxUint8
	// Scrapes that are whole seconds apart keep to their rhythm after one is a little late.
	second = 1000
)

// A Stream is a series' samples at one moment. It stays valid as more are added.
type Stream struct {
	first, tail uint32
	repeats     uint8 // samples with the last value that have no token yet
	late        int8  // how much later than lastT the last sample was
	flags       uint8 // raw.Traits, and unordered
	places      uint8
}

const unordered = 0x80

// A series is a stream with what its next token is measured from.
type series struct {
	Stream
	interval    int32
	digits      int64
	minT, lastT int64
}

const seriesPerPage = 1024

// A Head holds the samples of one log. It has one writer and any number of readers.
type Head struct {
	Catalog *Catalog

	mu          sync.RWMutex
	pages       []*[seriesPerPage]series
	frozen      []*frozenPage // each takes the place of a page
	cells       cells
	span        downsample.Span
	origin      int64 // the time of its first sample, from which each stream begins
	active      int
	attachments int
}

// New returns an empty head for the series of a catalog.
func New(catalog *Catalog) *Head { return &Head{Catalog: catalog, cells: newCells()} }

// Stats describe a head.
type Stats struct {
	Span   downsample.Span
	Series int // those that have samples
	Bytes  int // of samples
	// Weight is Bytes, plus the series' own, plus what decoding notes and histograms adds to the memory of sealing.
	Weight int
}

// Stats describes the head.
func (h *Head) Stats() Stats {
	h.mu.RLock()
	defer h.mu.RUnlock()
	bytes := int(h.cells.next) - smallCell
	return Stats{h.span, h.active, bytes, bytes + int(unsafe.Sizeof(series{}))*h.active + 32*h.attachments}
}

// find returns a series that has samples and is not frozen, or nil.
func (h *Head) find(id uint32) *series {
	if page := id / seriesPerPage; int(page) < len(h.pages) && h.pages[page] != nil {
		if s := &h.pages[page][id%seriesPerPage]; s.first != 0 {
			return s
		}
	}
	return nil
}

// Has reports whether a series has samples. Only the writer may ask.
func (h *Head) Has(id uint32) bool { return h.find(id) != nil }

func (s *series) span() downsample.Span {
	return downsample.Span{Lo: s.minT - 1, Hi: s.lastT + int64(s.late)}
}

// look returns a series' stream and the span of its samples, which is empty if it has none.
// It may overstate the end of a series that had late samples, which saves each series a field.
func (h *Head) look(id uint32) (stream Stream, span downsample.Span) {
	if s := h.find(id); s != nil {
		stream, span = s.Stream, s.span()
	} else if page := id / seriesPerPage; int(page) < len(h.frozen) && h.frozen[page] != nil {
		s := &h.frozen[page][id%seriesPerPage]
		stream, span = s.Stream, downsample.Span{Lo: h.span.Lo + int64(s.lo), Hi: h.span.Lo + int64(s.hi)}
	}
	if stream.flags&unordered != 0 {
		span.Hi = h.span.Hi
	}
	return stream, span
}

// HasWithin reports whether a series may have samples within a span.
func (h *Head) HasWithin(id uint32, span downsample.Span) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	_, life := h.look(id)
	return life.Overlaps(span)
}

// Visit passes the position of each of ids, counted from first, that may have
// samples within a span. Writes wait meanwhile.
func (h *Head) Visit(ids []uint32, first uint32, span downsample.Span, do func(i int, life raw.Life, stream Stream)) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for i, id := range ids {
		if stream, life := h.look(first + id); life.Overlaps(span) {
			do(i, raw.Life{Span: life, RolledThrough: downsample.Never, Traits: raw.Traits(stream.flags &^ unordered)}, stream)
		}
	}
}

// Stream returns the stream of a series that has samples.
func (h *Head) Stream(id uint32) Stream {
	h.mu.RLock()
	defer h.mu.RUnlock()
	stream, _ := h.look(id)
	return stream
}
