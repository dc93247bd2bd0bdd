package promql

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A uniqueCounter counts a label's values in one group after another.
//
// Values that are still labels, or samples, are counted exactly: each is noted with
// the steps whose windows hold it. Values that a rule has folded are merged into a
// set for each piece of the plan, which is a sketch unless the rule is exact.
type uniqueCounter struct {
	*scanner
	label string

	sightings []sighting
	pieces    map[*windows][]*downsample.Set
	spare     []*downsample.Set
	window    downsample.Set
	// coming and open are the sightings that setAt has not yet reached, and those that it is within.
	coming, open []sighting
	parts        []*downsample.Set
	// held is the most memory that the counter has needed.
	held int
}

// A sighting is a value, by its hash, in the windows of the steps from from up to but not including to.
type sighting struct {
	hash     uint64
	from, to int32
}

// load turns to a group of series.
func (c *uniqueCounter) load(group []int) error {
	for _, sketches := range c.pieces {
		for _, sketch := range sketches {
			if sketch != nil {
				sketch.Reset()
				c.spare = append(c.spare, sketch)
			}
		}
	}
	c.sightings, c.pieces = c.sightings[:0], map[*windows][]*downsample.Set{}
	for _, series := range group {
		if err := cmp.Or(c.add(series), c.ctx.Err(), c.hold(16*len(c.sightings))); err != nil {
			return err
		}
	}
	c.joinSightings()
	return nil
}

// count fills counts with the group's number of values at each step.
func (c *uniqueCounter) count(counts []float64) error {
	if len(c.pieces) == 0 {
		c.countSightings(counts)
		return nil
	}
	for step := 0; step < len(counts) && c.ctx.Err() == nil; step++ {
		if c.parts = c.appendPieces(c.parts[:0], step); len(c.parts) == 1 && len(c.sightings) == 0 {
			counts[step] = countOf(c.parts[0])
		} else {
			counts[step] = countOf(c.setAt(step))
		}
	}
	return c.ctx.Err()
}

// hold counts memory that is used again for the next group.
func (c *uniqueCounter) hold(bytes int) error {
	if bytes <= c.held {
		return nil
	}
	more := bytes - c.held
	c.held = bytes
	return c.reserve(more)
}

func (c *uniqueCounter) add(series int) error {
	key, fold := c.engine.db.SketchKey(), c.selection.Series[series].Fold
	switch {
	case fold != nil && fold.Idle:
		return nil
	case fold != nil && slices.Contains(fold.Unique, c.label):
		return c.addSketches(series, slices.Index(fold.Unique, c.label))
	case fold != nil && (fold.Folds(c.label) || c.label == downsample.ValueLabel):
		return view.FoldedError("count", c.label, c.selection.Value(series, model.MetricNameLabel), fold)
	case c.label == downsample.ValueLabel && c.selection.Series[series].Traits&raw.HasHistograms != 0:
		return fmt.Errorf("cannot count the values of %s, which has native histograms", c.selection.Value(series, model.MetricNameLabel))
	case c.label == downsample.ValueLabel:
		// Each sample is noted once, from the first window that holds it to the last.
		var newest int64 = downsample.Never
		return c.eachWindow(series, func(step int, times []int64, values []float64) {
			for i := downsample.Seek(times, 0, newest); i < len(times); i++ {
				to := step + sort.Search(c.grid.n-step, func(ahead int) bool { return c.at(step+ahead).Lo >= times[i] })
				c.sightings = append(c.sightings, sighting{key.HashFloat(values[i]), int32(step), int32(to)})
			}
			newest = times[len(times)-1]
		})
	}

	value := c.selection.Value(series, c.label)
	if value == "" {
		return nil
	}
	present, err := c.series(series)
	hash := key.Hash([]byte(value))
	for i := 0; i < len(present.values); i++ {
		from := i
		for i < len(present.values) && !isAbsent(present.values[i]) {
			i++
		}
		if from < i {
			c.sightings = append(c.sightings, sighting{hash, int32(present.from + from), int32(present.from + i)})
		}
	}
	return err
}

func (c *uniqueCounter) addSketches(series, label int) error {
	ws, _, err := c.windowsOf(&c.selection.Series[series])
	if err != nil {
		return err
	}
	if c.pieces[ws] == nil {
		c.pieces[ws] = make([]*downsample.Set, len(ws.plan.Pieces))
	}
	pieces, sketches, exact := ws.plan.Pieces, c.pieces[ws], c.selection.Series[series].Fold.Exact
	err = c.reader.EachSketch(series, ws.plan, label, func(t int64, stored *downsample.SketchColumn, rows downsample.Run) error {
		piece := sort.Search(len(pieces), func(i int) bool { return pieces[i].Hi >= t })
		if sketches[piece] == nil {
			sketches[piece] = c.emptySet()
		}
		c.hourly = c.hourly || t <= ws.rolledThrough
		for row := rows.Lo; row < rows.Hi; row++ {
			if err := sketches[piece].MergeStored(stored.At(row), exact); err != nil {
				return fmt.Errorf("%w: %w", codec.ErrCorrupt, err)
			}
		}
		return nil
	})
	size := 0
	for _, sketch := range sketches {
		if sketch != nil {
			size += sketch.Size()
		}
	}
	return cmp.Or(err, c.hold(size))
}

func (c *uniqueCounter) emptySet() *downsample.Set {
	if len(c.spare) == 0 {
		return new(downsample.Set)
	}
	sketch := c.spare[len(c.spare)-1]
	c.spare = c.spare[:len(c.spare)-1]
	return sketch
}

// joinSightings leaves each value's sightings with no step in common.
func (c *uniqueCounter) joinSightings() {
	slices.SortFunc(c.sightings, func(a, b sighting) int { return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(a.from, b.from)) })
	joined := c.sightings[:0]
	for _, s := range c.sightings {
		if n := len(joined); n > 0 && joined[n-1].hash == s.hash && joined[n-1].to >= s.from {
			joined[n-1].to = max(joined[n-1].to, s.to)
		} else {
			joined = append(joined, s)
		}
	}
	c.sightings, c.coming, c.open = joined, joined, c.open[:0]
}

func (c *uniqueCounter) countSightings(counts []float64) {
	clear(counts)
	for _, s := range c.sightings {
		if counts[s.from]++; int(s.to) < len(counts) {
			counts[s.to]--
		}
	}
	for step := 1; step < len(counts); step++ {
		counts[step] += counts[step-1]
	}
	for step, count := range counts {
		if count == 0 {
			counts[step] = absent
		}
	}
}

// setAt returns the group's values at a step, which the caller may change.
// It must be called for each step in turn, if the group has sightings.
func (c *uniqueCounter) setAt(step int) *downsample.Set {
	if step == 0 {
		slices.SortFunc(c.coming, func(a, b sighting) int { return cmp.Compare(a.from, b.from) })
	}
	for ; len(c.coming) > 0 && int(c.coming[0].from) <= step; c.coming = c.coming[1:] {
		c.open = append(c.open, c.coming[0])
	}
	c.open = slices.DeleteFunc(c.open, func(s sighting) bool { return int(s.to) <= step })
	c.parts = c.appendPieces(c.parts[:0], step)

	c.window.Reset()
	for _, part := range c.parts {
		c.window.Merge(part)
	}
	for _, s := range c.open {
		c.window.Add(s.hash)
	}
	return &c.window
}

// appendPieces appends the sketches of the pieces in a step's window.
func (c *uniqueCounter) appendPieces(dst []*downsample.Set, step int) []*downsample.Set {
	for ws, sketches := range c.pieces {
		span, pieces := ws.used[step], ws.plan.Pieces
		for i := sort.Search(len(pieces), func(i int) bool { return pieces[i].Hi > span.Lo }); i < len(pieces) && pieces[i].Hi <= span.Hi; i++ {
			if sketches[i] != nil {
				dst = append(dst, sketches[i])
			}
		}
	}
	return dst
}
