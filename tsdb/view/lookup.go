package view

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// collect returns the sorted union of what find gives for each part, which is told what is
// known so far. A part is
// whole if it is a block that lies inside the span, so that all its series count.
func (s *Snapshot) collect(ctx context.Context, span downsample.Span, matchers []*labels.Matcher, find func(p *part, whole bool, known []string) ([]string, error)) ([]string, error) {
	if err := s.check(span, matchers); err != nil {
		return nil, err
	}
	parts, _, err := s.parts(span)
	if err != nil {
		return nil, err
	}
	var all []string
	var counted, textBytes int
	// One whole part answers for all that have its index.
	whole := map[indexKey]*part{}
	for i, p := range parts {
		if p.block != nil && p.burialOf == nil && span.Intersect(p.span) == p.span {
			whole[p.key] = &parts[i]
		}
	}
	for i := range parts {
		p := &parts[i]
		if whole[p.key] != nil && whole[p.key] != p {
			continue
		}
		found, err := find(p, whole[p.key] == p, all)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		for _, text := range found {
			textBytes += len(text)
		}
		counted += len(found)
		if err := s.Memory.selects((len(all) + len(found)) * (bytesPerValue + textBytes/max(1, counted))); err != nil {
			return nil, err
		}
		all = union(all, found)
	}
	return all, nil
}

func union(a, b []string) []string {
	if len(b) == 0 {
		return a
	}
	if len(a) == 0 || slices.Equal(a, b) {
		return b
	}
	both := make([]string, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		order := strings.Compare(a[0], b[0])
		both = append(both, min(a[0], b[0]))
		if order <= 0 {
			a = a[1:]
		}
		if order >= 0 {
			b = b[1:]
		}
	}
	return append(append(both, a...), b...)
}

// wanted returns the series that match and have samples within a span. If they are
// many, it returns a test for them instead: then nearly every pair's first series passes it.
func (p *part) wanted(matchers []*labels.Matcher, span downsample.Span, whole bool) (few []uint32, many func(id uint32) bool, err error) {
	many = func(uint32) bool { return true }
	if !whole {
		many = p.isAlive(span)
	}
	if len(matchers) == 0 {
		return nil, many, nil
	}
	ids, err := p.index.Select(matchers)
	switch {
	case err != nil:
		return nil, nil, err
	case len(ids) == p.index.Len():
		return nil, many, nil
	case 2*len(ids) < p.index.Len():
		if !whole {
			ids = p.alive(ids, span)
		}
		return ids, nil, nil
	}
	matches, isAlive := make([]bool, p.index.Len()), many
	for _, id := range ids {
		matches[id] = true
	}
	return nil, func(id uint32) bool { return int(id) < len(matches) && matches[id] && isAlive(id) }, nil
}

func (p *part) isAlive(span downsample.Span) func(id uint32) bool {
	if p.burialOf != nil {
		return func(id uint32) bool { return len(p.alive([]uint32{id}, span)) > 0 }
	}
	if p.block != nil {
		return func(id uint32) bool { return p.block.Life(id).Overlaps(span) }
	}
	return func(id uint32) bool { return p.head.HasWithin(p.first+id, span) }
}

// LabelNames returns in order the label names of the matching series. It reads only indexes.
func (s *Snapshot) LabelNames(ctx context.Context, span downsample.Span, matchers ...*labels.Matcher) ([]string, error) {
	matchers = s.heeded(matchers)
	return s.collect(ctx, span, matchers, func(p *part, whole bool, _ []string) ([]string, error) {
		if whole && len(matchers) == 0 {
			return p.index.NamesWhere(nil)
		}
		few, many, err := p.wanted(matchers, span, whole)
		if many != nil {
			return p.index.NamesWhere(many)
		}
		return p.index.Names(few), err
	})
}

// LabelValues returns in order the values of a label among the matching series, which the caller must
// not change. It reads only indexes.
func (s *Snapshot) LabelValues(ctx context.Context, span downsample.Span, name string, matchers ...*labels.Matcher) ([]string, error) {
	matchers = s.heeded(matchers)
	return s.collect(ctx, span, matchers, func(p *part, whole bool, known []string) ([]string, error) {
		switch {
		case name == index.KindLabel || p.index.HasOnly(name, known):
			return nil, nil
		case whole && len(matchers) == 0:
			return p.index.AllValues(name)
		}
		few, many, err := p.wanted(matchers, span, whole)
		switch {
		case err != nil:
			return nil, err
		case many != nil:
			return p.index.ValuesWhere(name, many)
		}
		return p.index.Values(name, few)
	})
}
