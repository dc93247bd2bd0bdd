package export

import (
	"context"
	"math/bits"
	"slices"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// A window is what an export wants of a day, and the whole hours around that.
type window struct {
	from, to int64 // [from, to)
	lo, hi   int64 // (lo, hi]
}

// hours is a set of a window's hours, of which there are 25 at most.
type hours uint32

func (e *exporter) windowOf(p part) window {
	w := window{from: max(e.start, p.day), to: min(e.end, p.day+downsample.Day)}
	first, last := w.from, w.to-1
	if e.Rollups != "" {
		first, last = first+1, last+1 // as events are stored
	}
	w.lo, w.hi = downsample.Floor(first-1, downsample.Hour), downsample.Ceil(last, downsample.Hour)
	return w
}

func (w window) hourOf(t int64) hours {
	if t <= w.lo || t > w.hi {
		return 0
	}
	return 1 << ((t - w.lo - 1) / downsample.Hour)
}

func (w window) hoursOf(rows []row) (set hours) {
	for _, r := range rows {
		set |= w.hourOf(r.End.UnixMilli())
	}
	return set
}

// takeHours returns the hours in which a series has plain rows, and rows of a rule.
func (w window) takeHours(hourly *union[*rowSeries], ls labels.Labels) (plain, folded hours, err error) {
	err = hourly.take(ls, func(s *rowSeries) error {
		if s.Fold == nil {
			plain |= w.hoursOf(s.Rows)
		} else {
			folded |= w.hoursOf(s.Rows)
		}
		return nil
	})
	return plain, folded, err
}

// noteExpired reports the hours of a series that have a rollup and nothing finer.
func (e *exporter) noteExpired(o *omission, ls labels.Labels, w window, missing hours) {
	for ; missing != 0; missing &= missing - 1 {
		// An hour that is still running may have got its first sample between the two reads.
		if end := w.lo + int64(bits.TrailingZeros32(uint32(missing))+1)*downsample.Hour; end < e.began.UnixMilli() {
			o.add(ls, 1)
			e.report.expiredThrough = max(e.report.expiredThrough, end)
		}
	}
}

func (e *exporter) copySamples(ctx context.Context, p part, hasCounters bool) error {
	w, selectors := e.windowOf(p), e.selectorsOf(p)
	toRead := slices.Clone(selectors)
	for i := 0; i < len(toRead) && hasCounters; i++ {
		toRead[i] = toRead[i].withoutNames()
	}
	// The rollups come second, so that they know every series of events among the chunks.
	chunks, err := e.openChunks(ctx, toRead, w.lo+1, w.hi)
	if err != nil {
		return err
	}
	defer chunks.close()
	hourly, err := e.openRows(ctx, selectors, w.lo, w.hi, resolutionHour)
	if err != nil {
		return err
	}
	defer hourly.close()

	b := batcher{exporter: e, window: w}
	return eachSeries(func(ls labels.Labels) error {
		plain, folded, err := w.takeHours(hourly, ls)
		if err != nil {
			return err
		}
		if !e.holds(p, ls) {
			return chunks.take(ls, func([]prompb.Chunk) error { return nil })
		}
		b.labels, b.skipped, b.seen = ls, folded, 0
		if err := chunks.take(ls, b.addChunks); err != nil {
			return err
		}
		if folded != 0 {
			e.report.folded.add(ls, 1)
		}
		e.report.mixed.add(ls, bits.OnesCount32(uint32(plain&folded)))
		e.noteExpired(&e.report.expiredSamples, ls, w, plain&^folded&^b.seen)
		e.progress.endSeries()
		return b.flush()
	}, chunks.next, hourly.next)
}

func (e *exporter) copyRows(ctx context.Context, p part) error {
	w := e.windowOf(p)
	rows, err := e.openRows(ctx, e.selectorsOf(p), w.from, w.to, e.Rollups)
	if err != nil {
		return err
	}
	defer rows.close()
	return eachSeries(func(ls labels.Labels) error {
		return rows.take(ls, func(s *rowSeries) error { return e.writeRows(p, s) })
	}, rows.next)
}

func (e *exporter) copyFineRows(ctx context.Context, p part) error {
	w, selectors := e.windowOf(p), e.selectorsOf(p)
	hourly, err := e.openRows(ctx, selectors, w.lo, w.hi, resolutionHour)
	if err != nil {
		return err
	}
	defer hourly.close()
	fine, err := e.openRows(ctx, selectors, w.lo, w.hi, resolutionFine)
	if err != nil {
		return err
	}
	defer fine.close()
	return eachSeries(func(ls labels.Labels) error {
		plain, missing, err := w.takeHours(hourly, ls)
		if err != nil {
			return err
		}
		if plain != 0 {
			e.report.plain.add(ls, 1)
		}
		err = fine.take(ls, func(s *rowSeries) error {
			missing &^= w.hoursOf(s.Rows)
			s.Rows = slices.DeleteFunc(s.Rows, func(r row) bool { return r.End.UnixMilli() <= w.from || r.Start.UnixMilli() >= w.to })
			return e.writeRows(p, s)
		})
		e.noteExpired(&e.report.expiredRows, ls, w, missing)
		return err
	}, hourly.next, fine.next)
}

func (e *exporter) writeRows(p part, s *rowSeries) error {
	if len(s.Rows) == 0 || !e.holds(p, s.Labels) {
		return nil
	}
	e.progress.wrote(len(s.Rows))
	e.progress.endSeries()
	return e.sink.writeRows(s)
}
