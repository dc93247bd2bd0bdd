package block

import (
	"errors"
	"fmt"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// Scratch is the space that one goroutine's cursors share. The zero value is ready.
type Scratch struct {
	decoder decoder
	record  samplesRecord
	samples raw.Samples
	values  []float64
	bare    downsample.Rows
	events  downsample.Rollup
	cutter  downsample.Cutter
	// The first so many of places are in use by cursors.
	places []*dayCursor
	taken  int
}

// place returns room for one open page.
func (s *Scratch) place() *dayCursor {
	if s.taken == len(s.places) {
		s.places = append(s.places, new(dayCursor))
	}
	s.taken++
	return s.places[s.taken-1]
}

// Reset ends the use of all its cursors, and keeps their space for others.
func (s *Scratch) Reset() {
	for _, p := range s.places[:s.taken] {
		p.forget()
		p.bases.forget()
		p.table, p.spans = nil, nil
	}
	s.taken, s.record, s.events, s.samples = 0, samplesRecord{}, downsample.Rollup{}, raw.Samples{T: s.samples.T, V: s.samples.V}
}

// A Cursor reads a block for one goroutine. It keeps a page of each table open,
// and so is quickest on series in the order of their IDs. What it returns is valid
// until it, or another cursor with its scratch, reads the same thing again.
type Cursor struct {
	*Scratch
	contents *Contents
	// These are made when first needed, since most queries use few of them.
	days  []*dayCursor
	pages [numTables]*page
	tiers [downsample.NumTiers]*tierCursor
}

// A dayCursor remembers how the last series' times were cut, since its neighbours share them.
type dayCursor struct {
	page
	// bases is for those that lie in an earlier page.
	bases   page
	table   *table
	timesID uint32
	length  int
	spans   []downsample.Span
	cut     downsample.Cut
}

type tierCursor struct {
	shapePlusOne uint32
	rollup       downsample.Rollup
	cutter       downsample.Cutter
}

// NewCursor returns a cursor on the block.
func (c *Contents) NewCursor(scratch *Scratch) *Cursor {
	return &Cursor{Scratch: scratch, contents: c, days: make([]*dayCursor, len(c.days))}
}

func (c *Cursor) fixed(table int, id uint32) ([]byte, error) {
	if c.pages[table] == nil {
		c.pages[table] = &c.place().page
	}
	return c.pages[table].record(&c.contents.tables[table], id)
}

func (c *Cursor) wrap(id uint32, err error) error {
	if err == nil {
		return nil
	}
	if err = fmt.Errorf("block %d, series %d: %w", c.contents.ID(), id, err); errors.Is(err, codec.ErrCorrupt) {
		return c.contents.block.noteDamage(err)
	}
	return err
}

// eachDay passes a series' record for each day that holds some of spans, with those spans.
func (c *Cursor) eachDay(id uint32, spans []downsample.Span, do func(day *dayCursor, record []byte, spans []downsample.Span) error) error {
	for i := range c.days {
		day := &c.contents.days[i]
		within := day.span.Within(spans)
		if len(within) == 0 {
			continue
		}
		if c.days[i] == nil {
			c.days[i] = c.place()
			c.days[i].table = &day.table
		}
		record, err := c.days[i].record(&day.table, id)
		if err == nil && record != nil {
			err = do(c.days[i], record, within)
		}
		if err != nil {
			return c.wrap(id, err)
		}
	}
	return nil
}

// parse sets c.record to a series' record of a day.
func (c *Cursor) parse(day *dayCursor, id uint32, record []byte) error {
	if err := c.record.parse(record); err != nil || c.record.flags&hasBase == 0 {
		return err
	}
	baseID, p := id-c.record.baseBack, &day.page
	if !p.holds(baseID) {
		p = &day.bases
	}
	record, err := p.record(day.table, baseID)
	if err != nil {
		return err
	}
	var base samplesRecord
	if base.parse(record) != nil || base.flags&hasBase != 0 || base.timesID != c.record.timesID {
		return codec.ErrCorrupt
	}
	c.record.baseValues = base.values
	return nil
}

// loadTimes begins c.samples with the times of c.record.
func (c *Cursor) loadTimes() error {
	record, err := c.fixed(tableTimes, c.record.timesID)
	if err != nil {
		return err
	}
	r := codec.NewReader(record)
	c.samples.Reset()
	c.samples.T = readTimes(c.samples.T, &r)
	return r.Err()
}

// AppendSamples appends a plain series' raw samples, or exemplars, within spans, which ascend.
func (c *Cursor) AppendSamples(dst *raw.Samples, id uint32, spans ...downsample.Span) error {
	return c.eachDay(id, spans, func(day *dayCursor, record []byte, spans []downsample.Span) error {
		if err := c.parse(day, id, record); err != nil {
			return err
		}
		if err := c.loadTimes(); err != nil {
			return err
		}
		return c.appendDecoded(dst, spans)
	})
}

func (c *Cursor) appendDecoded(dst *raw.Samples, spans []downsample.Span) error {
	hull := spans[0].Hull(spans[len(spans)-1])
	if err := c.record.decode(&c.samples, hull.Run(c.samples.T), &c.decoder); err != nil {
		return err
	}
	for _, span := range spans {
		dst.Append(&c.samples, span.Run(c.samples.T))
	}
	return nil
}

// AppendThinned appends the rollup of a series' histograms within spans, which ascend.
func (c *Cursor) AppendThinned(dst *raw.Samples, id uint32, spans ...downsample.Span) error {
	record, err := c.fixed(tableThinned, id)
	if err != nil || record == nil || len(spans) == 0 {
		return c.wrap(id, err)
	}
	r := codec.NewReader(record)
	c.samples.Reset()
	c.samples.T = readTimes(c.samples.T, &r)
	if err := c.record.parse(r.Rest()); err != nil {
		return c.wrap(id, err)
	}
	return c.wrap(id, c.appendDecoded(dst, spans))
}

// AppendFine appends the rows that a plan takes from a plain series' raw
// samples, and returns how many samples they hold.
func (c *Cursor) AppendFine(dst *downsample.Rows, id uint32, plan *downsample.Plan) (samples int, err error) {
	err = c.eachDay(id, plan.Tiers[downsample.Fine], func(day *dayCursor, record []byte, spans []downsample.Span) error {
		if err := c.parse(day, id, record); err != nil {
			return err
		}
		cut := &day.cut
		var err error
		if c.record.flags&hasStale != 0 && !plan.KeepStale {
			err = c.withoutStale()
			cut = c.cutter.Cut(&c.bare, spans, plan.SplitLast)
		} else {
			err = c.cutValues(day, spans, plan.SplitLast)
		}
		if err == nil {
			dst.AppendCut(&c.bare, cut, plan.Need)
			samples += cut.Rows
		}
		return err
	})
	return samples, err
}

// withoutStale sets c.bare to the samples of c.record that are no stale markers.
func (c *Cursor) withoutStale() error {
	c.bare.SetSamples(nil, nil)
	if err := c.loadTimes(); err != nil {
		return err
	}
	c.values = codec.Resize(c.values, c.samples.Len())
	err := c.record.decodeValues(c.values, &c.decoder, c.samples.Whole())
	c.bare.SetSamples(downsample.DropStale(c.samples.T, c.values))
	return err
}

// cutValues brings day.cut up to date, and sets c.bare to the values that it takes.
func (c *Cursor) cutValues(day *dayCursor, spans []downsample.Span, splitLast bool) error {
	if day.timesID != c.record.timesID || !downsample.SameSpans(day.spans, spans) {
		if err := c.loadTimes(); err != nil {
			return err
		}
		c.bare.SetSamples(c.samples.T, nil)
		day.cut.Set(&c.bare, spans, splitLast)
		day.timesID, day.length, day.spans = c.record.timesID, c.samples.Len(), spans
	}
	c.values = codec.Resize(c.values, day.length)
	c.bare.SetSamples(nil, c.values)
	return c.record.decodeValues(c.values, &c.decoder, day.cut.Runs...)
}

// A Want is what to decode of some rows, besides their times and counts.
type Want struct {
	Columns  downsample.Columns
	Sketches bool
}

// Everything wants all that is stored.
var Everything = Want{downsample.AllColumns, true}

// EachEventDay passes the fine rows of a series of events, for each day that
// holds some of spans, with those spans.
func (c *Cursor) EachEventDay(id uint32, spans []downsample.Span, want Want, do func(*downsample.Rollup, []downsample.Span) error) error {
	return c.eachDay(id, spans, func(_ *dayCursor, record []byte, spans []downsample.Span) error {
		if err := decodeEvents(&c.events, record, want.Columns, want.Sketches, &c.decoder); err != nil {
			return err
		}
		return do(&c.events, spans)
	})
}

// Spans returns the spans of a plan that a series answers from a tier of rollups.
func (c *Cursor) Spans(id uint32, plan *downsample.Plan, tier downsample.Tier) []downsample.Span {
	switch {
	case len(plan.Tiers[downsample.Daily]) == 0 || c.contents.Life(id).Traits&raw.HasDays != 0:
		return plan.Tiers[tier]
	case tier == downsample.Hourly:
		return plan.Rolled
	}
	return nil
}

// Rollup returns a series' hourly or daily rows, or nil. The caller must not change them.
func (c *Cursor) Rollup(id uint32, tier downsample.Tier, want Want) (*downsample.Rollup, error) {
	if c.tiers[tier] == nil {
		c.tiers[tier] = new(tierCursor)
	}
	t := c.tiers[tier]
	found, err := c.loadShape(t, tier, id)
	if !found || err != nil {
		return nil, c.wrap(id, err)
	}
	source := func(slot downsample.Column) ([]byte, error) { return c.fixed(rollupTable(tier, slot), id) }
	if err := decodeColumns(&t.rollup.Rows, want.Columns, source, &c.decoder); err != nil || !want.Sketches {
		return &t.rollup, c.wrap(id, err)
	}
	record, err := source(slotSketches)
	if err == nil {
		err = decodeSketches(&t.rollup, record)
	}
	return &t.rollup, c.wrap(id, err)
}

func (c *Cursor) loadShape(t *tierCursor, tier downsample.Tier, id uint32) (found bool, err error) {
	record, err := c.fixed(rollupTable(tier, slotShape), id)
	if err != nil || record == nil {
		return false, err
	}
	r := codec.NewReader(record)
	shapeID := uint32(r.Uvarint())
	if shapeID+1 == t.shapePlusOne {
		return true, nil
	}
	t.shapePlusOne = 0
	if record, err = c.fixed(tableShapes, shapeID); err != nil {
		return false, err
	}
	if err := decodeShape(&t.rollup.Rows, record); err != nil {
		return false, err
	}
	t.shapePlusOne = shapeID + 1
	return true, nil
}

// Cut returns where a plan's spans fall among the rows that Rollup last returned for a tier.
func (c *Cursor) Cut(tier downsample.Tier, spans []downsample.Span) *downsample.Cut {
	t := c.tiers[tier]
	return t.cutter.Cut(&t.rollup.Rows, spans, false)
}
