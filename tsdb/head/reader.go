package head

import (
	"encoding/binary"
	"math"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// A Reader decodes streams for one goroutine.
type Reader struct {
	cells   cells
	origin  int64
	delays  []delay
	tokens  []byte
	decoded Stream
	// marshalled has the histograms of samples, where they have any.
	marshalled     [][]byte
	repeats        raw.Repeats
	samples        raw.Samples
	part           raw.Samples
	sorter         raw.Sorter
	roller         downsample.Roller
	events, merged downsample.Rollup
}

// NewReader returns a reader of the streams that have been taken from h so far.
func (h *Head) NewReader() *Reader {
	r := new(Reader)
	r.Attach(h)
	return r
}

// Attach makes a reader that is new or detached one of h.
func (r *Reader) Attach(h *Head) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	r.cells, r.origin = h.cells, h.origin
}

// Detach lets go of the head, and keeps only space.
func (r *Reader) Detach() {
	*r = Reader{delays: r.delays, tokens: r.tokens, samples: raw.Samples{T: r.samples.T[:0], V: r.samples.V[:0]}}
}

// Read returns a stream's samples within a span, in time order. They are valid
// until the next call, and reading the same stream again costs little.
func (r *Reader) Read(stream Stream, within downsample.Span, repeats raw.Repeats) (*raw.Samples, error) {
	if err := r.load(stream, repeats); err != nil {
		return nil, err
	}
	run := within.Run(r.samples.T)
	// A histogram's hint depends on the one before.
	if err := r.unmarshal(downsample.Run{Lo: max(run.Lo-1, 0), Hi: run.Hi}); err != nil {
		return nil, err
	}
	r.samples.RenewHints(run)
	r.part = r.samples.Slice(run)
	return &r.part, nil
}

// ReadFloats is Read for a plain series whose histograms are wanted only as their counts.
func (r *Reader) ReadFloats(stream Stream, within downsample.Span) (*raw.Samples, error) {
	if err := r.load(stream, raw.LastWins); err != nil {
		return nil, err
	}
	r.part = r.samples.Slice(within.Run(r.samples.T))
	r.part.H = nil
	return &r.part, nil
}

// unmarshal decodes the histograms of a run, which costs more than all the rest of a stream.
func (r *Reader) unmarshal(run downsample.Run) (err error) {
	for i := int(run.Lo); i < min(int(run.Hi), len(r.marshalled)) && err == nil; i++ {
		if r.marshalled[i] != nil && r.samples.H[i].IsZero() {
			r.samples.H[i], err = raw.UnmarshalHistogram(r.marshalled[i])
		}
	}
	return err
}

func (r *Reader) load(stream Stream, repeats raw.Repeats) error {
	if stream == r.decoded && repeats == r.repeats {
		return nil
	}
	r.tokens = r.cells.appendStream(r.tokens[:0], stream.first, stream.tail)
	if stream.repeats > 0 {
		r.tokens = binary.AppendUvarint(r.tokens, uint64(stream.repeats)<<tagWidth|tagRepeat)
	}
	// The spare byte lets a token be read as two bytes whatever its length.
	r.tokens = append(r.tokens, 0)
	r.decoded = Stream{}
	r.samples.Reset()
	r.decode()
	if stream.flags&unordered != 0 {
		if err := r.unmarshal(r.samples.Whole()); err != nil {
			return err
		}
		r.marshalled = r.marshalled[:0]
		r.sorter.Sort(&r.samples, repeats)
	}
	r.decoded, r.repeats = stream, repeats
	return nil
}

// A delay is by how much the sample at a position was late.
type delay struct{ at, by int32 }

// decode turns the tokens into samples, but leaves their histograms marshalled.
func (r *Reader) decode() {
	s, tokens := &r.samples, r.tokens
	r.marshalled, r.delays = r.marshalled[:0], r.delays[:0]
	var (
		t                = r.origin
		interval, digits int64
		v                float64
		places           uint8
		start            struct {
			at  []int
			age []int64
		}
	)
	times, values := s.T[:0], s.V[:0]
	for at := 0; at < len(tokens)-1; {
		b0, b1 := uint64(tokens[at]), uint64(tokens[at+1])
		token := b0&0x7f | b1<<7&-(b0>>7)
		if b0&b1 < 0x80 {
			at += 1 + int(b0>>7)
		} else {
			var size int
			token, size = binary.Uvarint(tokens[at:])
			at += size
		}
		if token&1 == 0 {
			digits += codec.Unzigzag(token >> 1)
			t, v = t+interval, codec.FromDecimal(digits, places)
			times, values = append(times, t), append(values, v)
			continue
		}

		switch argument := token >> tagWidth; token & (1<<tagWidth - 1) {
		case tagRepeat:
			for range argument {
				t += interval
				times, values = append(times, t), append(values, v)
			}
		case tagInterval:
			interval += codec.Unzigzag(argument)
		case tagJump:
			t += codec.Unzigzag(argument)
		case tagPlaces:
			if argument > 0 {
				places, digits = uint8(argument-1), 0
				continue
			}
			t, v = t+interval, math.Float64frombits(binary.LittleEndian.Uint64(tokens[at:]))
			times, values = append(times, t), append(values, v)
			at, s.MayBeStale = at+8, true
		case tagLate:
			r.delays = append(r.delays, delay{int32(len(times)), int32(codec.Unzigzag(argument))})
		case tagStart:
			start.at, start.age = append(start.at, len(times)), append(start.age, codec.Unzigzag(argument))
		case tagNote:
			s.Notes = raw.Put(s.Notes, len(times), tokens[at:at+int(argument)])
			at += int(argument)
		case tagHistogram:
			r.marshalled = raw.Put(r.marshalled, len(times), tokens[at:at+int(argument)])
			at += int(argument)
		}
	}
	s.T, s.V = times, values
	for _, d := range r.delays {
		times[d.at] += int64(d.by)
	}
	for i, at := range start.at {
		s.Start = raw.Put(s.Start, at, s.T[at]-start.age[i])
	}
	if len(r.marshalled) > 0 {
		s.H = append(s.H, raw.Histogram{})
	}
	s.Pad()
}
