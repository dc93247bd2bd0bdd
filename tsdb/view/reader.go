package view

import (
	"cmp"
	"slices"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// Stats count what a reader has read.
type Stats struct {
	RawSamples int64
	RollupRows int64
	// RollupSamples are the samples that those rows stand for.
	RollupSamples int64
}

// Add adds another reader's counts.
func (s *Stats) Add(o Stats) {
	s.RawSamples += o.RawSamples
	s.RollupRows += o.RollupRows
	s.RollupSamples += o.RollupSamples
}

func (s *Stats) addRollups(cut *downsample.Cut) {
	s.RollupRows += int64(cut.Rows)
	s.RollupSamples += int64(cut.Samples)
}

// A Reader reads the series of a selection for one goroutine, most quickly in
// their order. What it returns is valid until its next call.
type Reader struct {
	Stats

	sel     *Selection
	sources []source
	// detached are sources of heads, from when it read another selection.
	detached []source
	scratch  block.Scratch

	inOrder       []member
	samples, live raw.Samples
	rows, bare    downsample.Rows
	sorter        downsample.Sorter
	layers        raw.Sorter
	cutter        downsample.Cutter
	split         split
}

// A source is a reader's state in one part.
type source struct {
	cursor *block.Cursor
	head   *head.Reader
	cutter *downsample.Cutter
}

// NewReader returns a reader of the selection's series.
func (sel *Selection) NewReader() *Reader {
	r := new(Reader)
	r.Attach(sel)
	return r
}

// Detach lets go of the selection, and keeps the reader's space for [Reader.Attach].
func (r *Reader) Detach() {
	for _, s := range r.sources {
		if s.head != nil {
			s.head.Detach()
			r.detached = append(r.detached, s)
		}
	}
	r.scratch.Reset()
	r.Stats, r.sel, r.sources, r.split = Stats{}, nil, nil, split{}
	r.samples = raw.Samples{T: r.samples.T[:0], V: r.samples.V[:0]}
}

// Attach makes a reader that is zero or detached one of a selection.
func (r *Reader) Attach(sel *Selection) { r.sel, r.sources = sel, make([]source, len(sel.parts)) }

func (r *Reader) source(m *member) *source {
	s := &r.sources[m.part]
	if s.cursor == nil && s.head == nil {
		if p := &r.sel.parts[m.part]; p.block != nil {
			s.cursor = p.block.NewCursor(&r.scratch)
		} else if last := len(r.detached) - 1; last >= 0 {
			*s, r.detached = r.detached[last], r.detached[:last]
			s.head.Attach(p.head)
		} else {
			s.head, s.cutter = p.head.NewReader(), new(downsample.Cutter)
		}
	}
	return s
}

// inTimeOrder returns a series' members by their first samples, and the span in which any overlap.
func (r *Reader) inTimeOrder(series int) (members []member, overlap downsample.Span) {
	members = r.sel.membersOf(series)
	disjoint := true
	for i := 1; i < len(members); i++ {
		disjoint = disjoint && members[i-1].span.Hi <= members[i].span.Lo
	}
	if disjoint {
		return members, overlap
	}
	r.inOrder = append(r.inOrder[:0], members...)
	members = r.inOrder
	slices.SortFunc(members, func(a, b member) int { return cmp.Compare(a.span.Lo, b.span.Lo) })
	reached := members[0].span
	for _, m := range members[1:] {
		overlap, reached = overlap.Hull(reached.Intersect(m.span)), reached.Hull(m.span)
	}
	return members, overlap
}

// Samples returns the raw samples that a series has left within a span. For
// events it gives the sum of each fine row. The caller may change them.
func (r *Reader) Samples(series int, span downsample.Span) (*raw.Samples, error) {
	s := &r.sel.Series[series]
	if s.Fold != nil {
		return r.eventSums(series, span)
	}
	repeats := s.Repeats()
	members, overlap := r.inTimeOrder(series)
	if overlap.Overlaps(span) {
		members = r.sel.membersOf(series)
	}
	r.samples.Reset()
	for i := range members {
		if err := r.appendSamples(&members[i], repeats, span); err != nil {
			return nil, err
		}
	}
	r.RawSamples += int64(r.samples.Len())
	if overlap.Overlaps(span) && r.layers.Sort(&r.samples, repeats) || len(r.samples.H) > 0 && r.sel.isBuried(series) {
		r.samples.RenewHints(r.samples.Whole())
	}
	return &r.samples, nil
}

// appendSamples appends a member's raw samples within spans, which ascend.
func (r *Reader) appendSamples(m *member, repeats raw.Repeats, spans ...downsample.Span) error {
	if spans = r.sel.parts[m.part].shown(m.id, m.span.Within(spans)...); len(spans) == 0 {
		return nil
	}
	source := r.source(m)
	if source.cursor != nil {
		return source.cursor.AppendSamples(&r.samples, m.id, spans...)
	}
	s, err := source.head.Read(m.stream, spans[0].Hull(spans[len(spans)-1]), repeats)
	if err != nil {
		return err
	}
	for _, span := range spans {
		r.samples.Append(s, span.Run(s.T))
	}
	return nil
}

// A split is a plan divided at the hours in which a series' members overlap.
type split struct {
	plan            *downsample.Plan
	overlap         downsample.Span
	inside, outside *downsample.Plan
}

func (r *Reader) splitAt(plan *downsample.Plan, overlap downsample.Span, series int) *split {
	overlap = overlap.Widen(downsample.Hour)
	isRolled := r.sel.Series[series].RolledThrough > overlap.Lo
	if r.split.plan == plan && r.split.overlap == overlap && !isRolled {
		return &r.split
	}
	inside, outside := []downsample.Span{overlap}, []downsample.Span{downsample.Always}
	// Hours that one member has rolled up have nothing raw to read. Others may, however
	// old, where they were written after retention was lengthened or have yet to expire.
	for _, m := range r.sel.membersOf(series) {
		if b := r.sel.parts[m.part].block; isRolled && b != nil {
			rolled := m.span.Widen(downsample.Hour)
			rolled.Hi = min(rolled.Hi, b.Life(m.id).RolledThrough)
			inside = rolled.CutFrom(inside)
		}
	}
	for _, span := range inside {
		outside = span.CutFrom(outside)
	}
	if r.split = (split{plan, overlap, plan.Restrict(inside...), plan.Restrict(outside...)}); isRolled {
		r.split.plan = nil // it is this series' alone
	}
	return &r.split
}

// Rows returns a series' rows in the pieces of a plan, in time order.
func (r *Reader) Rows(series int, plan *downsample.Plan) (*downsample.Rows, error) {
	r.rows.Reset()
	fold := r.sel.Series[series].Fold
	members, overlap := r.inTimeOrder(series)
	if fold == nil && !overlap.Empty() {
		split := r.splitAt(plan, overlap, series)
		s, err := r.Samples(series, split.inside.Extent())
		if err != nil {
			return nil, err
		}
		r.appendRaw(s, &r.cutter, split.inside)
		plan = split.outside
	}
	for i := range members {
		var err error
		if fold == nil {
			err = r.appendPlain(&members[i], plan)
		} else {
			err = r.eachEventRollup(&members[i], fold, plan, block.Want{Columns: plan.Need}, func(rollup *downsample.Rollup, cut *downsample.Cut) error {
				r.rows.AppendCut(&rollup.Rows, cut, plan.Need)
				return nil
			})
		}
		if err != nil {
			return nil, err
		}
	}
	if fold != nil || !overlap.Empty() || len(plan.Rolled) > 0 {
		r.sorter.Sort(&r.rows, plan.Need)
	}
	return &r.rows, nil
}

// appendRaw appends the rows of samples that have no rollups, and returns how many it took.
func (r *Reader) appendRaw(s *raw.Samples, cutter *downsample.Cutter, plan *downsample.Plan) int {
	times, values := s.T, s.V
	if !plan.KeepStale && s.MayBeStale {
		r.live.T, r.live.V = downsample.DropStale(append(r.live.T[:0], times...), append(r.live.V[:0], values...))
		times, values = r.live.T, r.live.V
	}
	r.bare.SetSamples(times, values)
	cut := cutter.Cut(&r.bare, plan.Pieces, plan.SplitLast)
	r.rows.AppendCut(&r.bare, cut, plan.Need)
	return cut.Rows
}

func (r *Reader) appendPlain(m *member, plan *downsample.Plan) error {
	plan = r.sel.parts[m.part].shownPlan(m.id, plan)
	extent := plan.Extent()
	if !extent.Overlaps(m.span) {
		return nil
	}
	source := r.source(m)
	if source.head != nil {
		s, err := source.head.ReadFloats(m.stream, extent)
		if err == nil {
			r.RawSamples += int64(r.appendRaw(s, source.cutter, plan))
		}
		return err
	}
	samples, err := source.cursor.AppendFine(&r.rows, m.id, plan)
	if err != nil {
		return err
	}
	if r.RawSamples += int64(samples); len(plan.Rolled) == 0 {
		return nil
	}
	return r.eachRollup(m, plan, block.Want{Columns: plan.Need}, func(rollup *downsample.Rollup, cut *downsample.Cut) error {
		r.rows.AppendCut(&rollup.Rows, cut, plan.Need)
		return nil
	})
}

// A cutFunc takes stored rows, of which a plan wants those in the cut.
type cutFunc func(*downsample.Rollup, *downsample.Cut) error

// eachRollup passes the hourly and daily rows that a plan takes from a member in a block.
func (r *Reader) eachRollup(m *member, plan *downsample.Plan, want block.Want, do cutFunc) error {
	cursor := r.source(m).cursor
	for tier := downsample.Hourly; tier <= downsample.Daily; tier++ {
		spans := cursor.Spans(m.id, plan, tier)
		if len(spans) == 0 || len(m.span.Within(spans)) == 0 {
			continue
		}
		rollup, err := cursor.Rollup(m.id, tier, want)
		if err == nil && rollup != nil {
			cut := cursor.Cut(tier, spans)
			r.addRollups(cut)
			err = do(rollup, cut)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Thinned returns those of a series' samples that decide the increase of its
// histograms in each piece of a plan: all at the edges, and few in whole hours.
func (r *Reader) Thinned(series int, plan *downsample.Plan) (*raw.Samples, error) {
	var inside []downsample.Span
	if _, overlap := r.inTimeOrder(series); !overlap.Empty() {
		split := r.splitAt(plan, overlap, series)
		inside, plan = split.inside.Pieces, split.outside
	}
	r.samples.Reset()
	members := r.sel.membersOf(series)
	for i := range members {
		m, fine := &members[i], plan.Pieces
		if p := &r.sel.parts[m.part]; p.block != nil && p.block.Life(m.id).Traits&raw.HasHistograms != 0 {
			shown := p.shownPlan(m.id, plan)
			fine = shown.Tiers[downsample.Fine]
			if err := r.source(m).cursor.AppendThinned(&r.samples, m.id, m.span.Within(shown.Rolled)...); err != nil {
				return nil, err
			}
		}
		for _, spans := range [...][]downsample.Span{fine, inside} {
			if err := r.appendSamples(m, raw.LastWins, spans...); err != nil {
				return nil, err
			}
		}
	}
	if r.samples.Sort(raw.LastWins) && len(inside) > 0 || r.sel.isBuried(series) {
		r.samples.RenewHints(r.samples.Whole())
	}
	return &r.samples, nil
}

// EachRolled passes, in time order, the hourly rows and thinned histograms of each
// of a series' members whose fine rows have expired through some hour.
func (r *Reader) EachRolled(series int, do func(hourly *downsample.Rollup, thinned *raw.Samples, through int64)) error {
	members, _ := r.inTimeOrder(series)
	for i := range members {
		m, p := &members[i], &r.sel.parts[members[i].part]
		if p.block == nil || p.block.Life(m.id).RolledThrough == downsample.Never {
			continue
		}
		cursor, shown := r.source(m).cursor, p.shown(m.id, downsample.Always)
		r.samples.Reset()
		if err := cursor.AppendThinned(&r.samples, m.id, shown...); err != nil {
			return err
		}
		hourly, err := cursor.Rollup(m.id, downsample.Hourly, block.Everything)
		if err != nil {
			return err
		}
		if hourly != nil && p.isBuried(m.id) {
			left := new(downsample.Rollup)
			left.ResetFor(r.sel.Series[series].Fold)
			for _, span := range shown {
				left.Append(hourly, span.Run(hourly.LastT))
			}
			hourly = left
		}
		if hourly != nil {
			do(hourly, &r.samples, p.block.Life(m.id).RolledThrough)
		}
	}
	return nil
}
