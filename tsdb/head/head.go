package head

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

const (
	tagRepeat = iota<<1 | 1
	tagInterval
	tagPlaces
	tagBits
	tagStart
	tagNote
	tagHistogram
	tagJump
	tagWidth = 4

	// asBits stands in for the decimal places after a value that is no decimal.
	asBits = math.MaxUint8
)

// A Stream is a series' samples at one moment. It stays valid as more are added.
type Stream struct {
	first, tail uint32
	repeats     uint16 // samples with the last value that have no token yet
	flags       uint8  // raw.Traits, and unordered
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
	cells       cells
	span        downsample.Span
	active      int
	attachments int
}

// New returns an empty head for the series of a catalog.
func New(catalog *Catalog) *Head { return &Head{Catalog: catalog} }

// Stats describe a head.
type Stats struct {
	Span   downsample.Span
	Series int // those that have samples
	Bytes  int // of samples
	// Weight is Bytes, plus what decoding notes and histograms adds to the memory of sealing.
	Weight int
}

// Stats describes the head.
func (h *Head) Stats() Stats {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return Stats{h.span, h.active, int(h.cells.next), int(h.cells.next) + 32*h.attachments}
}

// find returns a series that has samples, or nil.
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

// life may overstate the end of a series that had late samples, which saves each series a field.
func (h *Head) life(s *series) raw.Life {
	span := downsample.Span{Lo: s.minT - 1, Hi: s.lastT}
	if s.flags&unordered != 0 {
		span.Hi = h.span.Hi
	}
	return raw.Life{Span: span, RolledThrough: downsample.Never, Traits: raw.Traits(s.flags &^ unordered)}
}

// HasWithin reports whether a series may have samples within a span.
func (h *Head) HasWithin(id uint32, span downsample.Span) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	s := h.find(id)
	return s != nil && h.life(s).Overlaps(span)
}

// Visit passes the position of each of ids, counted from first, that may have
// samples within a span. Writes wait meanwhile.
func (h *Head) Visit(ids []uint32, first uint32, span downsample.Span, do func(i int, life raw.Life, stream Stream)) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for i, id := range ids {
		if s := h.find(first + id); s != nil {
			if life := h.life(s); life.Overlaps(span) {
				do(i, life, s.Stream)
			}
		}
	}
}

// Stream returns the stream of a series that has samples.
func (h *Head) Stream(id uint32) Stream {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.find(id).Stream
}

// An Appender adds samples to a head. Readers see all of them at Close, or none.
type Appender struct {
	head   *Head
	series *series
}

// Appender begins adding samples.
func (h *Head) Appender() Appender {
	h.mu.Lock()
	return Appender{head: h}
}

// Close ends adding samples.
func (a *Appender) Close() { a.head.mu.Unlock() }

// Select turns to a series, to which a sample must then be added.
func (a *Appender) Select(id uint32) {
	h := a.head
	if a.series = h.find(id); a.series != nil {
		return
	}
	page := int(id / seriesPerPage)
	if page >= len(h.pages) {
		h.pages = raw.Put(h.pages, page, nil)
	}
	if h.pages[page] == nil {
		h.pages[page] = new([seriesPerPage]series)
	}
	first := h.cells.allocate()
	a.series = &h.pages[page][id%seriesPerPage]
	*a.series = series{Stream: Stream{first: first, tail: first}, minT: downsample.Forever}
	h.active++
}

// token ends any run of repeats, and writes a token.
func (a *Appender) token(token uint64) {
	s, c := a.series, &a.head.cells
	if s.repeats > 0 {
		s.tail, s.repeats = c.writeUvarint(s.tail, uint64(s.repeats)<<tagWidth|tagRepeat), 0
	}
	s.tail = c.writeUvarint(s.tail, token)
}

// Start gives the next sample a start time, that long before its own.
func (a *Appender) Start(age int64) {
	a.series.flags |= uint8(raw.HasStarts)
	a.token(codec.Zigzag(age)<<tagWidth | tagStart)
}

// Note gives the next sample a note.
func (a *Appender) Note(note []byte) { a.attach(tagNote, note) }

// Histogram makes the next sample a histogram, given in its marshalled form.
func (a *Appender) Histogram(marshalled []byte) {
	a.series.flags |= uint8(raw.HasHistograms)
	a.attach(tagHistogram, marshalled)
}

func (a *Appender) attach(tag uint64, data []byte) {
	a.head.attachments++
	a.token(uint64(len(data))<<tagWidth | tag)
	a.series.tail = a.head.cells.write(a.series.tail, data)
}

// Add adds a sample.
func (a *Appender) Add(t int64, v float64) {
	s := a.series
	if t-s.lastT != int64(s.interval) || s.interval <= 0 {
		a.irregularTime(t)
	}
	s.lastT = t
	a.head.span.Hi = max(a.head.span.Hi, t)

	if s.places != asBits {
		if digits, correction, ok := codec.ToDecimal(v, s.places); ok && correction == 0 {
			if digits != s.digits || !s.repeat() {
				a.token(codec.Zigzag(digits-s.digits) << 1)
				s.digits = digits
			}
			return
		}
	} else if int64(math.Float64bits(v)) == s.digits && s.repeat() {
		return
	}
	a.irregularValue(v)
}

func (s *series) repeat() bool {
	if s.repeats == math.MaxUint16 {
		return false
	}
	s.repeats++
	return true
}

func (a *Appender) irregularTime(t int64) {
	s, h := a.series, a.head
	isFirst, interval := s.minT == downsample.Forever, t-s.lastT
	switch change := codec.Zigzag(interval-int64(s.interval)) << tagWidth; {
	case change == 0:
	case isFirst || interval != int64(int32(interval)):
		a.token(change | tagJump)
	default:
		a.token(change | tagInterval)
		s.interval = int32(interval)
	}
	if interval <= 0 && !isFirst {
		s.flags |= unordered
	}
	s.minT = min(s.minT, t)
	h.span = h.span.Hull(downsample.Span{Lo: t - 1, Hi: t})
}

func (a *Appender) irregularValue(v float64) {
	s := a.series
	if places, ok := codec.Places(v); ok {
		if digits, correction, _ := codec.ToDecimal(v, places); correction == 0 {
			a.token(uint64(places)<<tagWidth | tagPlaces)
			a.token(codec.Zigzag(digits) << 1)
			s.places, s.digits = places, digits
			return
		}
	}
	var bits [8]byte
	binary.LittleEndian.PutUint64(bits[:], math.Float64bits(v))
	a.token(tagBits)
	s.tail = a.head.cells.write(s.tail, bits[:])
	s.places, s.digits = asBits, int64(math.Float64bits(v))
}
