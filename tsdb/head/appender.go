package head

import (
	"encoding/binary"
	"math"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// An Appender adds samples to a head. Readers see all of them at Close, or none.
type Appender struct {
	head   *Head
	series *series
}

// Appender begins adding samples.
func (h *Head) Appender() Appender {
	h.mu.Lock()
	h.cells.enlargeIfLong(h.active)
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
	s := a.series
	if s.repeats > 0 {
		a.endRepeats()
	}
	s.tail = a.head.cells.writeUvarint(s.tail, token)
}

func (a *Appender) endRepeats() {
	s := a.series
	s.tail, s.repeats = a.head.cells.writeUvarint(s.tail, uint64(s.repeats)<<tagWidth|tagRepeat), 0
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
	if !a.isOnTime(t) {
		a.irregularTime(t)
	}
	if s.places == asBits {
		if int64(math.Float64bits(v)) == s.digits {
			a.repeatValue()
		} else {
			a.irregularValue(v)
		}
		return
	}
	switch digits, correction, ok := codec.ToDecimal(v, s.places); {
	case !ok || correction != 0:
		a.irregularValue(v)
	case digits == s.digits:
		a.repeatValue()
	default:
		a.token(codec.Zigzag(digits-s.digits) << 1)
		s.digits = digits
	}
}

// Repeat adds a sample with the value of the one that was last added to the series.
func (a *Appender) Repeat(t int64) {
	if !a.isOnTime(t) {
		a.irregularTime(t)
	}
	a.repeatValue()
}

func (a *Appender) repeatValue() {
	if a.series.repeats++; a.series.repeats == math.MaxUint8 {
		a.endRepeats()
	}
}

// isOnTime moves on to t if that takes no token.
func (a *Appender) isOnTime(t int64) bool {
	s := a.series
	if t-s.lastT != int64(s.interval) || s.interval <= 0 {
		return false
	}
	s.lastT, s.late, a.head.span.Hi = t, 0, max(a.head.span.Hi, t)
	return true
}

func (a *Appender) irregularTime(t int64) {
	s, h := a.series, a.head
	if h.span.Empty() {
		h.origin = t
	}
	isFirst := s.minT == downsample.Forever
	if isFirst {
		s.lastT = h.origin
	} else if t <= s.lastT+int64(s.late) {
		s.flags |= unordered
	}
	interval := t - s.lastT
	delay, late := interval-int64(s.interval), int8(0)
	isJitter := s.interval > 0 && s.interval%second == 0 && delay == int64(int8(delay))
	switch argument := codec.Zigzag(delay) << tagWidth; {
	case delay == 0:
	case isJitter && delay != int64(s.late):
		a.token(argument | tagLate)
		late = int8(delay)
	case isJitter || isFirst || interval != int64(int32(interval)):
		a.token(argument | tagJump)
	default:
		a.token(argument | tagInterval)
		s.interval = int32(interval)
	}
	s.lastT, s.late, s.minT = t-int64(late), late, min(s.minT, t)
	h.span = h.span.Hull(downsample.Span{Lo: t - 1, Hi: t})
}

func (a *Appender) irregularValue(v float64) {
	s := a.series
	if places, ok := codec.Places(v); ok {
		if digits, correction, _ := codec.ToDecimal(v, places); correction == 0 {
			a.token(uint64(places+1)<<tagWidth | tagPlaces)
			a.token(codec.Zigzag(digits) << 1)
			s.places, s.digits = places, digits
			return
		}
	}
	var bits [8]byte
	binary.LittleEndian.PutUint64(bits[:], math.Float64bits(v))
	a.token(tagPlaces)
	s.tail = a.head.cells.write(s.tail, bits[:])
	s.places, s.digits = asBits, int64(math.Float64bits(v))
}
