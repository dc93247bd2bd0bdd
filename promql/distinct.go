package promql

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/bits"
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
// Values that are still labels or samples, and those of an exact rule, are counted
// exactly: each is noted with the steps whose windows hold it. Sketches are merged
// into one for each piece of the plan. A window that has both gets an estimate.
type uniqueCounter struct {
	*scanner
	label string

	sightings, spareSightings []sighting
	trees                     map[*windows]*sketchTree
	pool                      sketchPool
	window                    downsample.Set
	// held is the most memory that the counter has needed.
	held int
}

// A sighting is a value, by its hash, in the windows of the steps from from up to but not including to.
type sighting struct {
	hash     uint64
	from, to int32
}

// load turns to a group of series.
func (c *uniqueCounter) load(group []int, told [][]byte) error {
	c.pool.reset()
	c.sightings, c.trees = c.sightings[:0], map[*windows]*sketchTree{}
	for _, series := range group {
		if err := cmp.Or(c.add(series), c.checkLimits()); err != nil {
			return err
		}
	}
	for _, values := range told {
		if err := cmp.Or(c.addTold(values), c.checkLimits()); err != nil {
			return err
		}
	}
	c.joinSightings()
	return nil
}

// checkLimits counts the counter's memory, which is used again for the next group.
func (c *uniqueCounter) checkLimits() error {
	more := 2*16*len(c.sightings) + c.pool.size() - c.held
	if more <= 0 {
		return c.ctx.Err()
	}
	c.held += more
	return cmp.Or(c.ctx.Err(), c.reserve(more))
}

func (c *uniqueCounter) add(series int) error {
	key, fold := c.engine.db.SketchKey(), c.selection.Series[series].Fold
	switch {
	case fold != nil && fold.Idle:
		return nil
	case fold != nil && slices.Contains(fold.Unique, c.label):
		return c.addStored(series, slices.Index(fold.Unique, c.label))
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

// addStored adds the sets that a rule has kept of one of its unique labels.
func (c *uniqueCounter) addStored(series, label int) error {
	ws, _, err := c.windowsOf(&c.selection.Series[series])
	if err != nil {
		return err
	}
	c.hourly = c.hourly || ws.hourly > 0
	exact := c.selection.Series[series].Fold.Exact
	if c.trees[ws] == nil && !exact {
		c.trees[ws] = newSketchTree(ws, &c.pool)
	}
	return c.reader.EachSketch(series, ws.plan, label, func(t int64, stored *downsample.SketchColumn, rows downsample.Run) error {
		if exact {
			c.addHashes(ws, t, stored, rows)
			return c.checkLimits()
		}
		sketch := c.trees[ws].pieceAt(t)
		for row := rows.Lo; row < rows.Hi; row++ {
			if err := sketch.MergeStored(stored.At(row)); err != nil {
				return fmt.Errorf("%w: %w", codec.ErrCorrupt, err)
			}
		}
		return nil
	})
}

func (c *uniqueCounter) addHashes(ws *windows, t int64, stored *downsample.SketchColumn, rows downsample.Run) {
	from := sort.Search(len(ws.used), func(step int) bool { return ws.used[step].Hi >= t })
	to := sort.Search(len(ws.used), func(step int) bool { return ws.used[step].Lo >= t })
	for row := rows.Lo; row < rows.Hi && from < to; row++ {
		for hashes := stored.At(row); len(hashes) >= 8; hashes = hashes[8:] {
			c.sightings = append(c.sightings, sighting{binary.LittleEndian.Uint64(hashes), int32(from), int32(to)})
		}
	}
}

// joinSightings sorts the sightings by hash, and leaves those of one value with no step in common.
func (c *uniqueCounter) joinSightings() {
	// Hashes are uniform, so their top bits nearly sort them.
	shift := 64 - min(max(bits.Len(uint(len(c.sightings)))-3, 0), 16)
	next := make([]int, 1<<(64-shift)+1)
	for _, s := range c.sightings {
		next[s.hash>>shift+1]++
	}
	for bucket := range next[1:] {
		next[bucket+1] += next[bucket]
	}
	spread := codec.Resize(c.spareSightings, len(c.sightings))
	for _, s := range c.sightings {
		spread[next[s.hash>>shift]] = s
		next[s.hash>>shift]++
	}

	joined, start := c.sightings[:0], 0
	for _, end := range next[:len(next)-1] {
		slices.SortFunc(spread[start:end], func(a, b sighting) int {
			if a.hash != b.hash {
				return cmp.Compare(a.hash, b.hash)
			}
			return int(a.from - b.from)
		})
		for _, s := range spread[start:end] {
			if n := len(joined); n > 0 && joined[n-1].hash == s.hash && joined[n-1].to >= s.from {
				joined[n-1].to = max(joined[n-1].to, s.to)
			} else {
				joined = append(joined, s)
			}
		}
		start = end
	}
	c.sightings, c.spareSightings = joined, spread
}

// count fills counts with the group's number of values at each step.
func (c *uniqueCounter) count(counts []float64) error {
	if len(c.trees) == 0 {
		c.countSightings(counts)
		return nil
	}
	for step := range counts {
		if counts[step] = countOf(c.setAt(step)); step%64 == 0 {
			if err := c.checkLimits(); err != nil {
				return err
			}
		}
	}
	return nil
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
func (c *uniqueCounter) setAt(step int) *downsample.Set {
	c.window.Reset()
	for _, tree := range c.trees {
		tree.mergeWindow(&c.window, step)
	}
	for _, s := range c.sightings {
		if uint32(int32(step)-s.from) < uint32(s.to-s.from) {
			c.window.Add(s.hash)
		}
	}
	return &c.window
}
