package promql

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

var errMalformed = errors.New("a message from another node is malformed: do all nodes run the same version?")

// A wire writes a message or reads one. Whatever crosses it has one method, carry, that names
// its fields in order and so does both. After a failure it reads zeros; check err before using any.
type wire struct {
	reading bool
	in      codec.Reader
	out     []byte
	failure error
	// columns is made when first needed.
	columns *columnScratch
}

type columnScratch struct {
	codec.Encoder
	codec.Decoder
	bytes []byte
}

func reading(message []byte) *wire { return &wire{reading: true, in: codec.NewReader(message)} }

func (w *wire) err() error {
	if w.in.Err() != nil {
		return errMalformed
	}
	return w.failure
}

// expect fails the wire unless something holds, and reports whether all is well.
func (w *wire) expect(holds bool) bool {
	if !holds {
		w.in, w.failure = codec.Reader{}, errMalformed
	}
	return w.err() == nil
}

func (w *wire) scratch() *columnScratch {
	if w.columns == nil {
		w.columns = new(columnScratch)
	}
	return w.columns
}

func number[T ~uint8 | ~int | ~int32 | ~int64](w *wire, n *T) {
	if w.reading {
		*n = T(w.in.Varint())
	} else {
		w.out = binary.AppendVarint(w.out, int64(*n))
	}
}

// count carries a number from 0 to most.
func (w *wire) count(n *int, most int) {
	if number(w, n); w.reading && !w.expect(0 <= *n && *n <= most) {
		*n = 0
	}
}

func (w *wire) hash(h *uint64) {
	if w.reading {
		*h = w.in.Uint64()
	} else {
		w.out = binary.LittleEndian.AppendUint64(w.out, *h)
	}
}

func (w *wire) flag(set *bool) {
	if w.reading {
		*set = w.in.Bool()
	} else {
		w.out = codec.AppendBool(w.out, *set)
	}
}

// has carries whether an optional part follows.
func (w *wire) has(follows bool) bool {
	w.flag(&follows)
	return follows
}

// bytes that were read lie in the message.
func (w *wire) bytes(b *[]byte) {
	if w.reading {
		*b = w.in.Bytes()
	} else {
		w.out = codec.AppendBytes(w.out, *b)
	}
}

func (w *wire) text(s *string) {
	if w.reading {
		*s = string(w.in.Bytes())
	} else {
		w.out = codec.AppendBytes(w.out, *s)
	}
}

func (w *wire) span(s *downsample.Span) {
	number(w, &s.Lo)
	number(w, &s.Hi)
}

// list carries items that each take a byte at least.
func list[T any](w *wire, items *[]T, carry func(*T)) {
	n := len(*items)
	if w.count(&n, len(w.in.Rest())); w.reading {
		*items = make([]T, n)
	}
	for i := range *items {
		carry(&(*items)[i])
	}
}

// floats carries a column of n, bit for bit.
func (w *wire) floats(values *[]float64, n int) {
	s := w.scratch()
	if w.reading {
		*values = codec.Resize(*values, n)
		w.expect(s.Floats(*values, w.in.Bytes()) == nil)
	} else {
		s.bytes = s.AppendFloats(s.bytes[:0], *values)
		w.bytes(&s.bytes)
	}
}

// ints carries a column of n.
func (w *wire) ints(values *[]int64, n int) {
	if w.reading {
		*values = codec.Resize(*values, n)
		w.in.Ints(*values)
	} else {
		w.out = w.scratch().AppendInts(w.out, *values)
	}
}

func (w *wire) histogram(h *raw.Histogram) {
	var form []byte
	var err error
	if !w.reading && !h.IsZero() {
		form, err = h.Marshal()
	}
	if w.bytes(&form); w.reading && len(form) > 0 {
		*h, err = raw.UnmarshalHistogram(form)
	}
	w.expect(err == nil)
}

func (w *wire) labels(ls *labels.Labels) {
	n := ls.Len()
	if w.count(&n, len(w.in.Rest())); !w.reading {
		ls.Range(func(l labels.Label) { w.out = codec.AppendBytes(codec.AppendBytes(w.out, l.Name), l.Value) })
		return
	}
	b := labels.NewScratchBuilder(n)
	for range n {
		b.Add(string(w.in.Bytes()), string(w.in.Bytes()))
	}
	*ls = b.Labels()
}

func (w *wire) matcher(m **labels.Matcher) {
	var plain labels.Matcher
	if !w.reading {
		plain = **m
	}
	number(w, &plain.Type)
	w.text(&plain.Name)
	w.text(&plain.Value)
	if w.reading && w.expect(labels.MatchEqual <= plain.Type && plain.Type <= labels.MatchNotRegexp) {
		var err error
		*m, err = labels.NewMatcher(plain.Type, plain.Name, plain.Value)
		w.expect(err == nil)
	}
}

func (g *grid) carry(w *wire) {
	number(w, &g.start)
	number(w, &g.step)
	w.count(&g.n, maxSteps)
	w.expect(g.step > 0 && g.step <= math.MaxInt64/2/int64(max(g.n, 1)))
}

// steps carries a stretch of a grid's steps.
func (w *wire) steps(g grid, from *int, n int) int {
	w.count(from, g.n)
	w.count(&n, g.n-*from)
	return n
}

func (r *row) carry(w *wire, g grid) {
	w.labels(&r.labels)
	w.flag(&r.dropName)
	n := w.steps(g, &r.from, len(r.values))
	if w.has(slices.ContainsFunc(r.values, isAbsent)) {
		w.sparseFloats(&r.values, n)
	} else {
		w.floats(&r.values, n)
	}
	w.histograms(&r.histograms, n)
}

// histograms carries nil, or n of which any may be nil.
func (w *wire) histograms(all *[]*histogram.FloatHistogram, n int) {
	if !w.has(*all != nil) {
		*all = nil
		return
	}
	if w.reading {
		*all = make([]*histogram.FloatHistogram, n)
	}
	for i := range *all {
		h := raw.Histogram{Float: (*all)[i]}
		w.histogram(&h)
		(*all)[i] = h.Float
	}
}

// sparseFloats spends a bit on an absent value, which a column of floats would take for an outlier.
func (w *wire) sparseFloats(values *[]float64, n int) {
	present, dense := make([]int64, n), []float64(nil)
	for i, v := range *values {
		if !isAbsent(v) {
			present[i], dense = 1, append(dense, v)
		}
	}
	w.ints(&present, n)
	kept := len(dense)
	w.count(&kept, n)
	if w.floats(&dense, kept); !w.reading {
		return
	}
	*values = make([]float64, n)
	for i := range *values {
		if (*values)[i] = absent; present[i] != 0 && w.expect(len(dense) > 0) {
			(*values)[i], dense = dense[0], dense[1:]
		}
	}
}

func (s *Stats) carry(w *wire) {
	for _, n := range [...]*int64{&s.Series, &s.RawSamples, &s.RollupRows, &s.RollupSamples} {
		number(w, n)
	}
}
