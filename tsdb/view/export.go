package view

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// Content is what an export takes of its series.
type Content uint8

// The contents of an export. Only from Everything can the series be made again.
const (
	Everything Content = iota // expired hours, raw samples, exemplars and fine rows
	RawSamples
	FineRows
	HourlyRows
	DailyRows
)

// An ExportQuery chooses what to export.
type ExportQuery struct {
	Selectors [][]*labels.Matcher // a union
	// The period is from Start until before End. Everything takes the rows that start in
	// it, so that adjoining exports share none. The other contents take those that overlap it.
	Start, End int64
	Content    Content
	// OrderBy names a label by whose value each day's series are ordered first.
	OrderBy string
}

// An Export is the series that a query found. It is for one goroutine, and
// its memory follows their number, not their length.
type Export struct {
	ExportQuery
	// Series are in the order of the export. Omitted are those that the content has no form for.
	Series, Omitted []ExportedSeries
	// Done is how many of its survey's steps are done.
	Done int64
	// Day is the start of the day whose pieces are being passed, or downsample.Never during the expired hours.
	Day int64

	warnings annotations.Annotations
}

// An ExportedSeries is one series of an Export.
type ExportedSeries struct {
	Labels labels.Labels
	raw.Kind
	// ExpiredThrough is the last hour of the period that may have only a rollup left, or downsample.Never.
	ExpiredThrough int64

	reader      *Reader
	number      int
	order, kind string
}

// Export finds the series of a query.
func (s *Snapshot) Export(q ExportQuery) (*Export, error) {
	e := &Export{ExportQuery: q, Day: downsample.Never}
	span := downsample.Span{Lo: q.Start - 1, Hi: q.End}.Widen(max(q.Content.width(), downsample.Hour))
	s.WarnOfGaps(&e.warnings, downsample.Closed(q.Start, q.End).Widen(max(q.Content.width(), 1)))
	for _, matchers := range q.Selectors {
		sel, err := s.Select(span, matchers...)
		if err != nil {
			return nil, err
		}
		if e.add(sel); q.Content != Everything {
			continue
		}
		if sel, err = s.selectAny(span, append(slices.Clip(matchers), onlyExemplars)); err != nil {
			return nil, err
		}
		e.add(sel)
	}
	compare := func(a, b ExportedSeries) int {
		return cmp.Or(strings.Compare(a.order, b.order), labels.Compare(a.Labels, b.Labels), strings.Compare(a.kind, b.kind))
	}
	slices.SortFunc(e.Series, compare)
	e.Series = slices.CompactFunc(e.Series, func(a, b ExportedSeries) bool { return compare(a, b) == 0 })
	return e, nil
}

// width is that of the content's rows, or 0 if they have their rules' own.
func (c Content) width() int64 {
	return [...]int64{HourlyRows: downsample.Hour, DailyRows: downsample.Day}[c]
}

func (e *Export) add(sel *Selection) {
	var b labels.ScratchBuilder
	reader := sel.NewReader()
	for i, found := range sel.Series {
		s := ExportedSeries{
			Labels: sel.Labels(i, nil, &b), Kind: found.Kind, ExpiredThrough: downsample.Never,
			reader: reader, number: i, kind: sel.Value(i, index.KindLabel),
		}
		s.order = s.Labels.Get(e.OrderBy)
		if found.RolledThrough > e.Start {
			s.ExpiredThrough = min(found.RolledThrough, downsample.Ceil(min(e.End, sel.Span(i).Hi), downsample.Hour))
		}
		switch plain := s.Fold == nil; {
		case e.Content != Everything && !plain && s.Fold.Idle:
		case e.Content == RawSamples && !plain, e.Content == FineRows && plain:
			e.Omitted = append(e.Omitted, s)
		default:
			e.Series = append(e.Series, s)
		}
	}
}

// nextDay returns the start of the first day, from the one that holds t on, in
// which the series may have a sample or a row. If there is none it returns Forever.
func (s *ExportedSeries) nextDay(t int64) int64 {
	next := int64(downsample.Forever)
	for _, m := range s.reader.sel.membersOf(s.number) {
		if day := downsample.Floor(max(t, m.span.Lo), downsample.Day); day <= m.span.Hi {
			next = min(next, day)
		}
	}
	return next
}

// Each passes the expired hours series by series, if the content is Everything. The rest
// follows by UTC day, then series, then time. A piece is valid only during its call.
func (e *Export) Each(ctx context.Context, do func(*Piece) error) error {
	// Each series waits under its next day, so that a day costs only the series that it has.
	waiting := map[int64][]int32{}
	first := e.End
	wait := func(series int32, from int64) {
		if day := e.Series[series].nextDay(from); day < e.End {
			waiting[day], first = append(waiting[day], series), min(first, day)
		}
	}
	for i := range e.Series {
		if err := cmp.Or(ctx.Err(), e.expiredHours(&e.Series[i], do)); err != nil {
			return err
		}
		wait(int32(i), e.Start)
	}
	for day := first; len(waiting) > 0; day += downsample.Day {
		series := waiting[day]
		if len(series) == 0 {
			continue
		}
		delete(waiting, day)
		e.Day = day
		slices.Sort(series)
		period, width := downsample.Span{Lo: max(day, e.Start), Hi: min(day+downsample.Day, e.End)}, e.Content.width()
		plan := planRows(period.Widen(max(width, 1)), width)
		for _, i := range series {
			if err := cmp.Or(ctx.Err(), e.day(&e.Series[i], period, plan, do)); err != nil {
				return err
			}
			e.Done++
			wait(i, day+downsample.Day)
		}
	}
	return nil
}

// startingIn returns the span of the rows that start from lo until before hi.
func startingIn(lo, hi, width int64) downsample.Span {
	return downsample.Span{Lo: downsample.Ceil(lo, width), Hi: downsample.Ceil(hi, width)}
}

func (e *Export) expiredHours(s *ExportedSeries, do func(*Piece) error) error {
	if e.Content != Everything || s.ExpiredThrough == downsample.Never {
		return nil
	}
	var failure error
	err := s.reader.EachRolled(s.number, func(hourly *downsample.Rollup, thinned *raw.Samples, through int64) {
		span := startingIn(e.Start, e.End, downsample.Hour)
		span.Hi = min(span.Hi, through)
		run := span.Run(hourly.LastT)
		if run.Lo == run.Hi || failure != nil {
			return
		}
		// Nothing is claimed of the hours after the period, but for that of the last row's stale marker.
		through = min(through, max(span.Hi, downsample.Ceil(int64(hourly.Values[downsample.Ended][run.Hi-1]), downsample.Hour)))
		row := func(i int) (raw.Row, *Course) {
			if i += int(run.Lo); s.Fold != nil {
				return raw.RowOf(hourly, i, downsample.Hour, true), nil
			}
			return raw.RowOf(hourly, i, downsample.Hour, false), courseOf(hourly, i)
		}
		failure = Piece{Labels: s.Labels, Kind: s.Kind, Expired: &through}.splitRows(int(run.Hi-run.Lo), row, thinned, do)
	})
	return cmp.Or(failure, err)
}

// day passes what a series has from period.Lo until before period.Hi.
func (e *Export) day(s *ExportedSeries, period downsample.Span, plan *downsample.Plan, do func(*Piece) error) error {
	piece, width := Piece{Labels: s.Labels, Kind: s.Kind}, e.Content.width()
	if s.Fold == nil && width == 0 {
		samples, err := s.reader.Samples(s.number, downsample.Closed(period.Lo, period.Hi-1))
		if err != nil {
			return err
		}
		return piece.splitSamples(samples, do)
	}
	if e.Content == Everything {
		period = startingIn(period.Lo, period.Hi, s.Fold.Granularity)
	}
	rows, err := s.reader.rollupRows(s.number, period, width, plan)
	if err != nil {
		return err
	}
	return piece.splitRows(len(rows), func(i int) (raw.Row, *Course) { return rows[i], nil }, new(raw.Samples), do)
}
