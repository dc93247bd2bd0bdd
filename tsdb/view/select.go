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
	series int32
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

// SelectAll returns every series, those that hold exemplars too.
func (s *Snapshot) SelectAll() (*Selection, error) { return s.selectAny(downsample.Always, nil) }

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
	sel, err := (&Snapshot{blocks: s.blocks}).selectAny(span, matchers)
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
	ids []uint32
	// numbers are the joined numbers of ids plus one, or 0 until they are needed.
	numbers []int32
}

func (s *Snapshot) selectAny(span downsample.Span, matchers []*labels.Matcher) (*Selection, error) {
	parts, sources, err := s.parts(span)
	if err != nil {
		return nil, err
	}
	matchers = s.heeded(matchers)
	found := make(map[indexKey]*matches, 2)
	total, most := 0, 0
	for _, p := range parts {
		if found[p.key] == nil {
			ids, err := p.index.Select(matchers)
			if err != nil {
				return nil, err
			}
			found[p.key] = &matches{ids, make([]int32, len(ids))}
		}
		total, most = total+len(found[p.key].ids), max(most, len(found[p.key].ids))
	}

	j := joiner{
		sel:     &Selection{parts: parts, members: make([]member, 0, total), Series: make([]Series, 0, most)},
		byLabel: sources > 1 && len(found) > 1,
	}
	if j.byLabel {
		j.numbering.Reserve(most)
	}
	for i := range parts {
		if err := j.add(int32(i), found[parts[i].key], span); err != nil {
			return nil, err
		}
	}
	j.sel.gather()
	return j.sel, nil
}

// A joiner builds a selection part by part.
type joiner struct {
	sel *Selection
	// byLabel is set if one series may be in indexes that number it differently.
	byLabel   bool
	numbering index.Numbering
	printer   index.Fingerprinter
	kinds     raw.Kinds
}

func (j *joiner) add(partNumber int32, found *matches, span downsample.Span) error {
	sel, p := j.sel, &j.sel.parts[partNumber]
	if len(found.ids) == 0 {
		return nil
	}
	j.printer.Reset(p.index, nil)
	var err error
	p.visit(found.ids, span, func(i int, life raw.Life, stream head.Stream) {
		id := found.ids[i]
		if found.numbers[i] == 0 {
			number := int32(len(sel.Series))
			if j.byLabel {
				number = j.numbering.Number(j.printer.Of(id))
			}
			if int(number) == len(sel.Series) {
				sel.Series = append(sel.Series, Series{RolledThrough: downsample.Never})
				if kind := p.index.Kind(id); kind != "" && err == nil {
					sel.Series[number].Kind, err = j.kinds.Parse(kind)
				}
			}
			found.numbers[i] = number + 1
		}
		number := found.numbers[i] - 1
		series := &sel.Series[number]
		series.RolledThrough, series.Traits = max(series.RolledThrough, life.RolledThrough), series.Traits|life.Traits
		series.hi++
		sel.members = append(sel.members, member{life.Span, stream, id, partNumber, number})
	})
	return err
}

// gather brings each series' members together. Before it, hi counts them.
func (sel *Selection) gather() {
	var at int32
	for i := range sel.Series {
		s := &sel.Series[i]
		s.lo, s.hi, at = at, at, at+s.hi
	}
	gathered := sel.members
	if len(sel.members) > len(sel.Series) {
		gathered = make([]member, len(sel.members))
	}
	for _, m := range sel.members {
		s := &sel.Series[m.series]
		gathered[s.hi] = m
		s.hi++
	}
	sel.members = gathered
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
