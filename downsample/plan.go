package downsample

import "slices"

// A Tier is a resolution at which a series is stored.
type Tier uint8

// The tiers, from fine to coarse.
const (
	Fine   Tier = iota // raw samples, or rows of events at their rule's granularity
	Hourly             // hourly rollups
	Daily              // daily rollups
	NumTiers
)

// A Demand is what a range function asks of the rows in its windows.
type Demand struct {
	Need Columns
	// FineOnly asks for fine rows wherever they have not expired.
	FineOnly bool
	// SplitLast keeps the last fine row of each window as a row of its own.
	SplitLast bool
	// KeepStale treats stale markers as values.
	KeepStale bool
}

// A Plan divides a query's windows among the tiers. Rows that are read by it
// never straddle a window's edge, so each window is a run of them.
type Plan struct {
	Demand
	// Pieces are the stretches between neighbouring edges that some window covers.
	Pieces []Span
	// Tiers holds the pieces again, each part under the coarsest tier that fits.
	Tiers [NumTiers][]Span
	// Rolled holds the hourly and daily parts together, for data with no daily tier.
	Rolled []Span

	rolledThrough int64
}

// NewPlan plans windows over a series whose fine rows have expired up to
// rolledThrough. Edges before that must lie on whole hours.
func NewPlan(windows []Span, demand Demand, rolledThrough int64) *Plan {
	starts, ends := make([]int64, len(windows)), make([]int64, len(windows))
	for i, w := range windows {
		starts[i], ends[i] = w.Lo, w.Hi
	}
	slices.Sort(starts)
	slices.Sort(ends)

	p := &Plan{Demand: demand, rolledThrough: rolledThrough, Pieces: make([]Span, 0, len(windows)+8)}
	p.Tiers[Fine] = make([]Span, 0, len(windows)+8)
	var previous int64
	for open := 0; len(ends) > 0; {
		edge, change := ends[0], -1
		if len(starts) > 0 && starts[0] < edge {
			edge, change, starts = starts[0], 1, starts[1:]
		} else {
			ends = ends[1:]
		}
		if open > 0 {
			p.add(Span{previous, edge})
		}
		previous, open = edge, open+change
	}
	return p
}

// Restrict returns the plan for the times in any of the given spans, which ascend.
func (p *Plan) Restrict(to ...Span) *Plan {
	q := &Plan{Demand: p.Demand, rolledThrough: p.rolledThrough}
	for _, s := range to {
		for _, piece := range s.Within(p.Pieces) {
			q.add(piece.Intersect(s))
		}
	}
	return q
}

// Extent returns the span from the first piece to the last.
func (p *Plan) Extent() Span {
	if len(p.Pieces) == 0 {
		return Span{}
	}
	return Span{p.Pieces[0].Lo, p.Pieces[len(p.Pieces)-1].Hi}
}

func (p *Plan) add(piece Span) {
	if piece.Empty() {
		return
	}
	p.Pieces = append(p.Pieces, piece)
	rollable := piece
	if p.FineOnly {
		rollable.Hi = min(piece.Hi, p.rolledThrough)
	}
	var hours Span
	if rollable.Hi-rollable.Lo >= Hour {
		hours = Span{Ceil(rollable.Lo, Hour), Floor(rollable.Hi, Hour)}
	}
	if hours.Empty() {
		p.assign(Fine, piece)
		return
	}
	p.Rolled = append(p.Rolled, hours)
	p.assign(Fine, Span{piece.Lo, hours.Lo}, Span{hours.Hi, piece.Hi})

	days := Span{Ceil(hours.Lo, Day), Floor(hours.Hi, Day)}
	if days.Empty() || p.FineOnly {
		p.assign(Hourly, hours)
		return
	}
	p.assign(Hourly, Span{hours.Lo, days.Lo}, Span{days.Hi, hours.Hi})
	p.assign(Daily, days)
}

func (p *Plan) assign(tier Tier, spans ...Span) {
	for _, s := range spans {
		if !s.Empty() {
			p.Tiers[tier] = append(p.Tiers[tier], s)
		}
	}
}
