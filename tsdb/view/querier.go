package view

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// ErrRawExpired is the warning on an answer that lacks samples because only their rollups are left.
var ErrRawExpired = errors.New("raw samples have expired in part of this range, and this query needs them: that part is left out")

// A histogram's hint tells how it follows the sample before, which is looked for this far back.
const hintReach = 5 * 60 * 1000

func (s Series) hasHistograms() bool { return s.Traits&raw.HasHistograms != 0 }

// A Querier presents a snapshot's raw samples as Prometheus's storage does.
// The series of one set must be iterated by one goroutine.
type Querier struct {
	*Snapshot
	span    downsample.Span
	readers []*Reader
}

// Querier returns a querier of the times from mint to maxt. Closing it closes the snapshot.
func (s *Snapshot) Querier(mint, maxt int64) *Querier {
	return &Querier{Snapshot: s, span: downsample.Closed(mint, maxt)}
}

// Stats counts what has been read.
func (q *Querier) Stats() (series int, stats Stats) {
	for _, r := range q.readers {
		series += len(r.sel.Series)
		stats.Add(r.Stats)
	}
	return series, stats
}

// LabelValues implements storage.Querier.
func (q *Querier) LabelValues(ctx context.Context, name string, hints *storage.LabelHints, matchers ...*labels.Matcher) ([]string, annotations.Annotations, error) {
	values, err := q.Snapshot.LabelValues(ctx, q.span, name, matchers...)
	return limited(values, hints), q.gapsWithin(q.span), err
}

// LabelNames implements storage.Querier.
func (q *Querier) LabelNames(ctx context.Context, hints *storage.LabelHints, matchers ...*labels.Matcher) ([]string, annotations.Annotations, error) {
	names, err := q.Snapshot.LabelNames(ctx, q.span, matchers...)
	return limited(names, hints), q.gapsWithin(q.span), err
}

func (q *Querier) gapsWithin(span downsample.Span) (notes annotations.Annotations) {
	q.WarnOfGaps(&notes, span)
	return notes
}

func limited(all []string, hints *storage.LabelHints) []string {
	if hints != nil && hints.Limit > 0 {
		return all[:min(len(all), hints.Limit)]
	}
	return all
}

// Select implements storage.Querier. The series always come sorted.
func (q *Querier) Select(ctx context.Context, _ bool, hints *storage.SelectHints, matchers ...*labels.Matcher) storage.SeriesSet {
	// The engine selects for every selector, even those whose answer it has been given.
	return Lazily(func() storage.SeriesSet { return q.open(ctx, hints, matchers) })
}

// Lazily returns a set that is opened only when it is used.
func Lazily(open func() storage.SeriesSet) storage.SeriesSet { return &lazySet{open: open} }

type lazySet struct {
	storage.SeriesSet
	open func() storage.SeriesSet
}

func (s *lazySet) opened() storage.SeriesSet {
	if s.SeriesSet == nil {
		s.SeriesSet = s.open()
	}
	return s.SeriesSet
}

func (s *lazySet) Next() bool                        { return s.opened().Next() }
func (s *lazySet) Err() error                        { return s.opened().Err() }
func (s *lazySet) Warnings() annotations.Annotations { return s.opened().Warnings() }

// selectRaw also finds the series whose samples just before a span bear on those within it.
func (q *Querier) selectRaw(span downsample.Span, matchers []*labels.Matcher) (*Selection, error) {
	// A head knows when its events came, and their row is stamped with its end.
	before := downsample.Span{Lo: downsample.Floor(span.Lo, downsample.Hour), Hi: span.Lo}
	events, err := (&Snapshot{heads: q.heads, Ignored: q.Ignored}).SelectEvents(before, matchers...)
	if err != nil {
		return nil, err
	}
	reach := span
	for _, s := range events.Series {
		reach.Lo = min(reach.Lo, downsample.Floor(span.Lo, s.Fold.Granularity))
	}
	sel, err := q.Snapshot.Select(reach, matchers...)
	if err == nil && slices.ContainsFunc(sel.Series, Series.hasHistograms) {
		return q.Snapshot.Select(downsample.Span{Lo: min(reach.Lo, span.Lo-hintReach), Hi: span.Hi}, matchers...)
	}
	return sel, err
}

func (q *Querier) open(ctx context.Context, hints *storage.SelectHints, matchers []*labels.Matcher) storage.SeriesSet {
	span := q.span
	if hints != nil {
		span = downsample.Closed(hints.Start, hints.End)
	}
	sel, err := q.selectRaw(span, matchers)
	if err != nil {
		return storage.ErrSeriesSet(err)
	}
	onlyLabels := hints != nil && hints.Func == "series"
	if onlyLabels && hints.Limit > 0 {
		// Any will do, with room for twins, and the rest need no labels built.
		sel.Series = sel.Series[:min(len(sel.Series), 8*min(hints.Limit, len(sel.Series)))]
	}
	reader := sel.NewReader()
	q.readers = append(q.readers, reader)
	if err := cmp.Or(ctx.Err(), q.Memory.selects(sel.bytes()+bytesPerLabels*len(sel.Series))); err != nil {
		return storage.ErrSeriesSet(err)
	}
	set := &seriesSet{series: make([]storedSeries, 0, len(sel.Series)), warnings: q.gapsWithin(span)}
	for _, named := range sel.sorted() {
		s, n := &sel.Series[named.number], len(set.series)
		life := sel.Span(named.number)
		if s.Fold != nil {
			life.Hi = downsample.Ceil(life.Hi, s.Fold.Granularity)
		}
		switch {
		case !life.Overlaps(span):
		case !onlyLabels && s.Fold != nil && s.Fold.Kind == downsample.KindCounter:
			// Its rises would pass for a running total.
			err := NoValueError(named.labels.Get(model.MetricNameLabel), s.Fold)
			if NamesMetrics(matchers) {
				return storage.ErrSeriesSet(err)
			}
			set.warnings.Add(err)
		case n > 0 && labels.Equal(set.series[n-1].labels, named.labels):
			set.series[n-1].twins = append(set.series[n-1].twins, named.number)
		default:
			set.series = append(set.series, storedSeries{namedSeries: named, reader: reader, span: span})
		}
		if s.RolledThrough > span.Lo && !onlyLabels {
			set.warnings.Add(ErrRawExpired)
		}
	}
	return set
}

type seriesSet struct {
	series   []storedSeries
	next     int
	warnings annotations.Annotations
}

func (s *seriesSet) Next() bool {
	s.next++
	return s.next <= len(s.series)
}

func (s *seriesSet) At() storage.Series                { return &s.series[s.next-1] }
func (*seriesSet) Err() error                          { return nil }
func (s *seriesSet) Warnings() annotations.Annotations { return s.warnings }

type storedSeries struct {
	namedSeries
	// twins have the same labels, from before or after a change of rules.
	twins  []int
	reader *Reader
	span   downsample.Span
}

func (s *storedSeries) Labels() labels.Labels { return s.labels }

func (s *storedSeries) Iterator(reuse chunkenc.Iterator) chunkenc.Iterator { return Iterate(s, reuse) }

func (s *storedSeries) Extent() downsample.Span {
	// A row of events is stamped with its end, which may lie past the last event.
	life := s.reader.sel.Span(s.number)
	for _, twin := range s.twins {
		life = life.Hull(s.reader.sel.Span(twin))
	}
	return s.span.Intersect(life.Widen(downsample.Hour))
}

// Batch reads a day at most.
func (s *storedSeries) Batch(dst *raw.Samples, unread downsample.Span) (int64, error) {
	day := downsample.Span{Lo: unread.Lo, Hi: min(unread.Hi, downsample.Ceil(unread.Lo+1, downsample.Day))}
	read := day
	if s.reader.sel.Series[s.number].hasHistograms() {
		read.Lo -= hintReach
	}
	found, err := s.reader.Samples(s.number, read)
	if err != nil {
		return 0, err
	}
	// A day's first sample was stored apart from the one before it.
	if first := int32(downsample.Seek(found.T, 0, downsample.Floor(day.Lo, downsample.Day))); first > 0 {
		found.RenewHints(downsample.Run{Lo: first, Hi: first + 1})
	}
	dst.Append(found, day.Run(found.T))
	for _, twin := range s.twins {
		if found, err = s.reader.Samples(twin, day); err != nil {
			return 0, err
		}
		dst.AddUp(found)
	}
	return day.Hi, nil
}
