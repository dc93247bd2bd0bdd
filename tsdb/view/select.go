package view

import (
	"bytes"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// A Series is one series across all sources.
type Series struct {
	raw.Kind
	// RolledThrough is the hour up to which only rollups are left, or downsample.Never.
	RolledThrough int64
	Traits        raw.Traits

	lo, hi int32 // its members
}

// A member is what one source has of a series.
type member struct {
	span   downsample.Span
	stream head.Stream
	id     uint32
	part   int32
}

// A Selection is the series that some matchers found, in no particular order.
// It is safe for concurrent use.
type Selection struct {
	Series []Series

	parts   []part
	members []member // by series, then oldest layer first
}

var (
	noExemplars   = labels.MustNewMatcher(labels.MatchNotEqual, index.KindLabel, index.ExemplarKind)
	notPlain      = labels.MustNewMatcher(labels.MatchNotEqual, index.KindLabel, "")
	onlyExemplars = labels.MustNewMatcher(labels.MatchEqual, index.KindLabel, index.ExemplarKind)
)

// A Picker is Select or SelectEvents.
type Picker func(*Snapshot, downsample.Span, ...*labels.Matcher) (*Selection, error)

// Select returns the series that satisfy every matcher and may have samples within a span.
func (s *Snapshot) Select(span downsample.Span, matchers ...*labels.Matcher) (*Selection, error) {
	if err := s.check(span, matchers); err != nil {
		return nil, err
	}
	return s.selectAny(span, append(slices.Clip(matchers), noExemplars))
}

// SelectEvents is Select for series of events alone.
func (s *Snapshot) SelectEvents(span downsample.Span, matchers ...*labels.Matcher) (*Selection, error) {
	return s.selectAny(span, append([]*labels.Matcher{notPlain, noExemplars}, matchers...))
}

// RolledThrough returns the hour up to which the series with exactly this label set
// has only rollups left, going by the blocks within a span.
func (s *Snapshot) RolledThrough(set []byte, span downsample.Span) (int64, error) {
	through := int64(downsample.Never)
	if !s.IsRolled(span) {
		return through, nil
	}
	var matchers []*labels.Matcher
	for rest := set; len(rest) > 0; {
		m := new(labels.Matcher)
		m.Name, m.Value, rest = index.CutPair(rest)
		matchers = append(matchers, m)
	}
	sel, err := (&Snapshot{blocks: s.blocks, Tombstones: s.Tombstones}).selectAny(span, matchers)
	if err != nil {
		return 0, err
	}
	for i, series := range sel.Series {
		if bytes.Equal(sel.AppendSet(nil, i), set) {
			through = series.RolledThrough
		}
	}
	return through, nil
}

// matches are what the matchers found in one index, which several parts may share.
type matches struct {
	index *index.Reader
	ids   []uint32
	// numbers are those of ids' series in the selection.
	numbers []int32
	parts   int32
}

func (s *Snapshot) selectAny(span downsample.Span, matchers []*labels.Matcher) (*Selection, error) {
	parts, sources, err := s.parts(span)
	if err != nil {
		return nil, err
	}
	matchers = s.heeded(matchers)
	return s.gather(parts, sources, span, func(p *part) ([]uint32, error) { return p.index.Select(matchers) })
}

// gather makes a selection of the series that find gives. It asks once for the parts that share an index.
func (s *Snapshot) gather(parts []part, sources int, span downsample.Span, find func(*part) ([]uint32, error)) (*Selection, error) {
	byKey := make(map[indexKey]*matches, 2)
	var all []*matches
	members := 0
	for i := range parts {
		p := &parts[i]
		if byKey[p.key] == nil {
			ids, err := find(p)
			if err != nil {
				return nil, err
			}
			if byKey[p.key] = (&matches{index: p.index, ids: ids}); len(ids) > 0 {
				all = append(all, byKey[p.key])
			}
		}
		byKey[p.key].parts++
		members += len(byKey[p.key].ids)
		if err := s.Memory.selects(bytesPerMember * members); err != nil {
			return nil, err
		}
	}

	sel := &Selection{parts: parts}
	reserve := func(series int) error { return s.Memory.selects(bytesPerMember*members + bytesPerSeries*series) }
	if err := sel.join(all, sources > 1 && len(all) > 1, reserve); err != nil {
		return nil, err
	}
	for lo := 0; lo < len(parts); {
		hi := lo + 1
		for hi < len(parts) && parts[hi].key == parts[lo].key {
			hi++
		}
		sel.addMembers(lo, hi, byKey[parts[lo].key], span)
		lo = hi
	}
	sel.Series = slices.DeleteFunc(sel.Series, func(s Series) bool { return s.lo == s.hi })
	return sel, nil
}

// addMembers adds the members from neighbouring parts that share an index. Taking
// a few series at a time keeps their members in the cache, and lets writers in.
func (sel *Selection) addMembers(lo, hi int, found *matches, span downsample.Span) {
	const few = 256
	for from := 0; from < len(found.ids); from += few {
		ids, numbers := found.ids[from:min(from+few, len(found.ids))], found.numbers[from:]
		for part := lo; part < hi; part++ {
			sel.parts[part].visit(ids, span, func(i int, life raw.Life, stream head.Stream) {
				series := &sel.Series[numbers[i]]
				series.RolledThrough, series.Traits = max(series.RolledThrough, life.RolledThrough), series.Traits|life.Traits
				m := &sel.members[series.hi]
				m.span, m.stream, m.id, m.part = life.Span, stream, ids[i], int32(part)
				series.hi++
			})
		}
	}
}

// join numbers the series that were found, and leaves each room for a member from every
// part that names it. Unless byLabels is set, no series is in two of the indexes.
func (sel *Selection) join(all []*matches, byLabels bool, reserve func(series int) error) (err error) {
	if len(all) == 0 {
		return nil
	}
	most := len(slices.MaxFunc(all, func(a, b *matches) int { return len(a.ids) - len(b.ids) }).ids)
	if err := reserve(most); err != nil {
		return err
	}
	sel.Series = make([]Series, 0, most)
	var (
		numbering index.Numbering
		printer   index.Fingerprinter
		kinds     raw.Kinds
	)
	if byLabels {
		numbering.Reserve(most)
	}
	for _, found := range all {
		printer.Reset(found.index, nil)
		found.numbers = make([]int32, len(found.ids))
		for i, id := range found.ids {
			number := int32(len(sel.Series))
			if byLabels {
				number = numbering.Number(printer.Of(id))
			}
			if int(number) == len(sel.Series) {
				sel.Series = append(sel.Series, Series{RolledThrough: downsample.Never})
				if sel.Series[number].Kind, err = kinds.Parse(found.index.Kind(id)); err != nil {
					return err
				}
			}
			found.numbers[i] = number
			sel.Series[number].hi += found.parts
		}
		if err := reserve(len(sel.Series)); err != nil {
			return err
		}
	}
	var room int32
	for i := range sel.Series {
		s := &sel.Series[i]
		s.lo, s.hi, room = room, room, room+s.hi
	}
	sel.members = make([]member, room)
	return nil
}

// alive keeps those of ids that may have samples within a span.
func (p *part) alive(ids []uint32, span downsample.Span) []uint32 {
	kept := ids[:0]
	p.visit(ids, span, func(i int, _ raw.Life, _ head.Stream) { kept = append(kept, ids[i]) })
	return kept
}

func (sel *Selection) membersOf(series int) []member {
	return sel.members[sel.Series[series].lo:sel.Series[series].hi]
}

func (sel *Selection) isBuried(series int) bool {
	return slices.ContainsFunc(sel.membersOf(series), func(m member) bool { return sel.parts[m.part].isBuried(m.id) })
}

// IsRolledOverRaw reports whether one of a series' sources has rolled up times of which an older one has fine rows.
func (sel *Selection) IsRolledOverRaw(series int) bool {
	oldestFine := int64(downsample.Forever)
	for _, m := range sel.membersOf(series) {
		rolledThrough := int64(downsample.Never)
		if b := sel.parts[m.part].block; b != nil {
			rolledThrough = b.Life(m.id).RolledThrough
		}
		if rolledThrough > max(oldestFine, m.span.Lo) {
			return true
		}
		if fine := sel.parts[m.part].shown(m.id, downsample.Span{Lo: max(m.span.Lo, rolledThrough), Hi: m.span.Hi}); len(fine) > 0 && !fine[0].Empty() {
			oldestFine = min(oldestFine, fine[0].Lo)
		}
	}
	return false
}

// named returns an index that has a series, and its ID there.
func (sel *Selection) named(series int) (*index.Reader, uint32) {
	m := &sel.members[sel.Series[series].lo]
	return sel.parts[m.part].index, m.id
}

// Span returns the span from a series' first sample to its last, in the sources that were opened.
func (sel *Selection) Span(series int) downsample.Span {
	var span downsample.Span
	for _, m := range sel.membersOf(series) {
		span = span.Hull(m.span)
	}
	return span
}

// Labels returns those of a series' labels that keep accepts; nil accepts all.
func (sel *Selection) Labels(series int, keep func(name string) bool, b *labels.ScratchBuilder) labels.Labels {
	reader, id := sel.named(series)
	return reader.Labels(id, keep, b)
}

// Value returns a series' value of one label, which is valid until the snapshot is closed.
func (sel *Selection) Value(series int, name string) string {
	reader, id := sel.named(series)
	return reader.Value(id, name)
}

// AppendSet appends a series' label set, kind included, to dst.
func (sel *Selection) AppendSet(dst []byte, series int) []byte {
	reader, id := sel.named(series)
	return reader.AppendSet(dst, id)
}

// Group numbers the series by those of their labels that keep accepts. It
// returns each series' group, and each group's first series.
func (sel *Selection) Group(keep func(name string) bool) (groups, firsts []int32) {
	var (
		numbering index.Numbering
		printer   index.Fingerprinter
		current   *index.Reader
	)
	groups = make([]int32, len(sel.Series))
	for i := range sel.Series {
		reader, id := sel.named(i)
		if reader != current {
			printer.Reset(reader, keep)
			current = reader
		}
		if groups[i] = numbering.Number(printer.Of(id)); int(groups[i]) == len(firsts) {
			firsts = append(firsts, int32(i))
		}
	}
	return groups, firsts
}
