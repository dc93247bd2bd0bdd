package view

import (
	"encoding/json"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// A Tombstone is a layer that hides what older ones have of some series within a span.
// It lasts until their blocks have been rewritten without that.
type Tombstone struct {
	Layer uint64          `json:"layer"`
	Match Selector        `json:"match"`
	Span  downsample.Span `json:"span"`
	// Outward hides every row that the span reaches into.
	Outward bool `json:"outward,omitempty"`
}

// A Selector is matchers that can be stored.
type Selector []*labels.Matcher

// UnmarshalJSON compiles the matchers' regular expressions again.
func (s *Selector) UnmarshalJSON(text []byte) error {
	err := json.Unmarshal(text, (*[]*labels.Matcher)(s))
	for i := 0; i < len(*s) && err == nil; i++ {
		m := (*s)[i]
		(*s)[i], err = labels.NewMatcher(m.Type, m.Name, m.Value)
	}
	return err
}

// Hidden returns what is hidden of a series, whose rows cannot be cut. Of rows of events,
// it is those that a query over the span would read. Of hours whose raw samples have
// expired, it is those that lie within the span.
func (t *Tombstone) Hidden(fold *downsample.Fold, rolledThrough int64) downsample.Span {
	round := func(width int64) downsample.Span {
		switch {
		case t.Outward && fold != nil:
			// An event is stored a millisecond after its time.
			return downsample.Span{Lo: t.Span.Lo + 1, Hi: t.Span.Hi + 1}.Widen(width)
		case t.Outward:
			return downsample.Span{Lo: t.Span.Lo + 1, Hi: t.Span.Hi}.Widen(width)
		}
		return downsample.Span{Lo: downsample.Ceil(t.Span.Lo, width), Hi: downsample.Ceil(t.Span.Hi, width)}
	}
	fine, hours := t.Span, round(downsample.Hour)
	if fold != nil {
		fine = round(fold.Granularity)
	}
	if !t.Outward {
		hours.Hi = downsample.Floor(t.Span.Hi+1, downsample.Hour)
	}
	fine.Lo, hours.Hi = max(fine.Lo, rolledThrough), min(hours.Hi, rolledThrough)
	return hours.Hull(fine)
}

// Reach holds all that may be hidden of any series.
func (t *Tombstone) Reach() downsample.Span {
	return downsample.Span{Lo: t.Span.Lo, Hi: t.Span.Hi + 1}.Widen(downsample.Hour)
}

// A burial is the tombstones over one series. Series under the same ones share it.
type burial struct {
	tombstone *Tombstone
	earlier   int32
}

// bury finds the series of a part that lie under tombstones newer than a layer.
func (p *part) bury(tombstones []Tombstone, layer uint64) error {
	for i := range tombstones {
		t := &tombstones[i]
		if t.Layer <= layer || !t.Reach().Overlaps(p.span) {
			continue
		}
		ids, err := p.index.Select(t.Match)
		if err != nil {
			return err
		}
		if len(ids) > 0 && p.burialOf == nil {
			p.burialOf, p.burials = make([]int32, p.index.Len()), []burial{{}}
		}
		deeper := map[int32]int32{}
		for _, id := range ids {
			// From now on readers only look the kind up, which they may do at once.
			if _, err := p.kinds.Parse(p.index.Kind(id)); err != nil {
				return err
			}
			earlier := p.burialOf[id]
			if deeper[earlier] == 0 {
				deeper[earlier], p.burials = int32(len(p.burials)), append(p.burials, burial{t, earlier})
			}
			p.burialOf[id] = deeper[earlier]
		}
	}
	return nil
}

func (p *part) isBuried(id uint32) bool { return p.burialOf != nil && p.burialOf[id] != 0 }

// eachHidden passes what each tombstone over a series hides of it.
func (p *part) eachHidden(id uint32, do func(*Tombstone, downsample.Span)) {
	rolledThrough := int64(downsample.Never)
	if p.block != nil {
		rolledThrough = p.block.Life(id).RolledThrough
	}
	kind, _ := p.kinds.Parse(p.index.Kind(id)) // bury has parsed it
	for at := p.burialOf[id]; at != 0; at = p.burials[at].earlier {
		t := p.burials[at].tombstone
		do(t, t.Hidden(kind.Fold, rolledThrough))
	}
}

// shown returns what tombstones leave of spans, which ascend, for one series.
func (p *part) shown(id uint32, spans ...downsample.Span) []downsample.Span {
	if !p.isBuried(id) {
		return spans
	}
	p.eachHidden(id, func(_ *Tombstone, hidden downsample.Span) { spans = hidden.CutFrom(spans) })
	return spans
}

// shownPlan is shown for a plan.
func (p *part) shownPlan(id uint32, plan *downsample.Plan) *downsample.Plan {
	if !p.isBuried(id) {
		return plan
	}
	return plan.Restrict(p.shown(id, downsample.Always)...)
}

// shownLife narrows a buried series' life, and reports whether any of it lies within a span.
func (p *part) shownLife(id uint32, life *raw.Life, span downsample.Span) bool {
	left := p.shown(id, life.Span)
	if len(span.Within(left)) == 0 {
		return false
	}
	if life.Span = left[0].Hull(left[len(left)-1]); life.RolledThrough <= life.Lo {
		life.RolledThrough = downsample.Never
	}
	return true
}

// Buried returns the layers of the tombstones that hide anything, and the IDs of the blocks in which they do.
func (s *Snapshot) Buried() (tombstones, blocks []uint64, err error) {
	for i := range s.Tombstones {
		one := *s
		// Purging is never refused, since it is what frees queries of the tombstones.
		one.Tombstones, one.Memory = s.Tombstones[i:i+1], nil
		t := &one.Tombstones[0]
		parts, _, err := one.parts(t.Reach())
		if err != nil {
			return nil, nil, err
		}
		for _, p := range parts {
			if !p.hidesAny() {
				continue
			}
			if tombstones = append(tombstones, t.Layer); p.block != nil && !slices.Contains(blocks, p.block.ID()) {
				blocks = append(blocks, p.block.ID())
			}
		}
	}
	return tombstones, blocks, nil
}

func (p *part) hidesAny() (found bool) {
	for id := 0; id < len(p.burialOf) && !found; id++ {
		if p.burialOf[id] == 0 {
			continue
		}
		p.visitStored([]uint32{uint32(id)}, downsample.Always, func(_ int, life raw.Life, _ head.Stream) {
			p.eachHidden(uint32(id), func(_ *Tombstone, hidden downsample.Span) { found = found || hidden.Overlaps(life.Span) })
		})
	}
	return found
}
