package promql

import (
	"cmp"
	"math"
	"sort"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// Raw samples come to the asked node only as they are read. A selection brings the labels of all its series and
// a first page of samples from each owner, and an iterator that leaves the page fetches the one that begins there.
// So memory follows the series and not the samples, as on one node, and any number of sets can be read side by side.

func (s *clusterSeries) Batch(dst *raw.Samples, unread downsample.Span) (int64, error) {
	p := s.part
	found := p.find(s.number, unread.Lo)
	if found == nil {
		p.page, p.pageBytes = nil, 0
		if _, err := p.ask([]*partner{p.owner}, &samplesRequest{p.set, s.number, unread.Lo}, p.takeFetched); err != nil {
			return 0, err
		}
		if found = p.find(s.number, unread.Lo); found == nil {
			return 0, errMalformed
		}
	}
	w := reading(found.samples)
	w.columns = p.decoding.scratch()
	if w.samples(dst); w.err() != nil {
		dst.Reset()
		return 0, w.err()
	}
	if run := unread.Run(dst.T); run != dst.Whole() {
		*dst = dst.Slice(run)
	}
	return found.span.Hi, nil
}

// A setPart is what the asked node knows of an ownedSet.
type setPart struct {
	*cluster
	owner       *partner
	set, length int
	// page is the last that came. Memory is claimed for the largest.
	page               []chunk
	pageBytes, claimed int
}

// A chunk is all of a series' samples in a span, encoded.
type chunk struct {
	series  int
	span    downsample.Span
	samples []byte
}

func (c *chunk) carry(w *wire) {
	number(w, &c.series)
	w.span(&c.span)
	w.bytes(&c.samples)
}

const (
	// A page ends with the batch that takes it past pageBytes.
	pageBytes       = 512 << 10
	chunkOverhead   = 48
	maxChunkSamples = 1 << 16
)

func (p *setPart) takeFetched(from *partner, w *wire) error {
	w.expect(!w.has(false))
	return p.takeChunk(from, w)
}

func (p *setPart) takeChunk(_ *partner, w *wire) error {
	var c chunk
	c.carry(w)
	p.page, p.pageBytes = append(p.page, c), p.pageBytes+len(c.samples)+chunkOverhead
	more := max(0, p.pageBytes-p.claimed)
	p.claimed += more
	return p.snapshot.Memory.Take(more)
}

// find returns the chunk of the page that has what follows a time, or nil.
func (p *setPart) find(series int, after int64) *chunk {
	i := sort.Search(len(p.page), func(i int) bool {
		return p.page[i].series > series || p.page[i].series == series && p.page[i].span.Hi > after
	})
	if i == len(p.page) || p.page[i].series != series || p.page[i].span.Lo > after || p.page[i].span.Hi <= after {
		return nil
	}
	return &p.page[i]
}

// A samplesRequest is answered by the page that begins after a time of a series, and goes on into the next ones.
type samplesRequest struct {
	set, series int
	after       int64
}

func (r *samplesRequest) carry(w *wire) {
	w.count(&r.set, math.MaxInt)
	w.count(&r.series, math.MaxInt)
	number(w, &r.after)
}

func (r *samplesRequest) answer(o *owner) error {
	if r.set >= len(o.sets) {
		return errMalformed
	}
	return o.putPage(o.sets[r.set], r.series, r.after)
}

func (o *owner) putPage(set *ownedSet, series int, after int64) error {
	var batch raw.Samples
	var encoded wire
	size := 0
	for ; series < len(set.series) && size < pageBytes; series, after = series+1, math.MinInt64 {
		unread := set.series[series].Extent()
		for unread.Lo = max(unread.Lo, after); !unread.Empty() && size < pageBytes; {
			batch.Reset()
			through, err := set.series[series].Batch(&batch, unread)
			for from := 0; unread.Lo < through && err == nil; from += maxChunkSamples {
				some := batch.Slice(downsample.Run{Lo: int32(from), Hi: int32(min(from+maxChunkSamples, batch.Len()))})
				c := chunk{series: series, span: downsample.Span{Lo: unread.Lo, Hi: through}}
				if from+maxChunkSamples < batch.Len() {
					c.span.Hi = some.T[some.Len()-1]
				}
				encoded.out = encoded.out[:0]
				encoded.samples(&some)
				c.samples, unread.Lo, size = encoded.out, c.span.Hi, size+len(encoded.out)+chunkOverhead
				err = cmp.Or(encoded.err(), o.put(func(w *wire) { w.has(false); c.carry(w) }))
			}
			if err = cmp.Or(err, o.ctx.Err()); err != nil {
				return err
			}
		}
	}
	_, read := set.querier.Stats()
	o.stats.RawSamples, set.told = read.RawSamples-set.told.RawSamples, read
	return nil
}

func (w *wire) samples(s *raw.Samples) {
	n := s.Len()
	if w.count(&n, maxChunkSamples); n == 0 {
		return
	}
	w.ints(&s.T, n)
	w.floats(&s.V, n)
	if w.has(len(s.Start) > 0) {
		w.ints(&s.Start, n)
	}
	if w.has(len(s.H) > 0) {
		list(w, &s.H, w.histogram)
		w.expect(len(s.H) == n)
	}
}
