package promql

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// uniqueCount is unique_count(selector[window], "label", grouping labels...).
var uniqueCount = &parser.Function{
	Name:       "unique_count",
	ArgTypes:   []parser.ValueType{parser.ValueTypeMatrix, parser.ValueTypeString, parser.ValueTypeString},
	Variadic:   -1,
	ReturnType: parser.ValueTypeVector,
}

func refuseUniqueCounts(expr parser.Expr) (err error) {
	parser.Inspect(expr, func(node parser.Node, _ []parser.Node) error {
		if call, ok := node.(*parser.Call); ok && call.Func == uniqueCount {
			err = badQuery("%s cannot be used inside info", uniqueCount.Name)
		}
		return err
	})
	return err
}

func (p *planner) uniqueCount(e *parser.Call, g grid) (*table, error) {
	matrix, ok := e.Args[0].(*parser.MatrixSelector)
	if !ok {
		return nil, badQuery("%s takes a selector with a range, such as pageviews[1d], not a subquery", uniqueCount.Name)
	}
	var names []string
	for _, arg := range e.Args[1:] {
		name, ok := arg.(*parser.StringLiteral)
		if !ok || name.Val == "" {
			return nil, badQuery("%s takes label names in quotes, not %s", uniqueCount.Name, arg)
		}
		names = append(names, name.Val)
	}
	label, grouping := names[0], names[1:]

	s := &scan{planner: p, window: p.matrixWindow(matrix, g), name: uniqueCount.Name, function: present}
	if err := s.open(); declined(err) {
		return nil, badQuery("%s takes a plain range, neither anchored nor smoothed", uniqueCount.Name)
	} else if err := cmp.Or(err, s.refuseFolded(grouping)); err != nil {
		return nil, err
	}
	keep := func(name string) bool { return slices.Contains(grouping, name) }
	groups, firsts := s.selection.Group(keep)
	members := make([][]int, len(firsts))
	for series, group := range groups {
		members[group] = append(members[group], series)
	}

	t := &table{grid: g, rows: make([]row, len(firsts))}
	err := s.run(len(firsts), func(scanner *scanner) func(int) error {
		counter := &uniqueCounter{scanner: scanner, label: label}
		return func(group int) (err error) {
			t.rows[group].labels = s.selection.Labels(int(firsts[group]), keep, &scanner.builder)
			t.rows[group].points, err = counter.count(members[group])
			return err
		}
	})
	if err != nil {
		return nil, err
	}
	t.dropEmpty()
	t.sort()
	return t, nil
}

// A uniqueCounter counts a label's values in one group after another.
//
// Values that are still labels, or samples, are counted exactly: each is noted with
// the steps whose windows hold it. Values that a rule has folded are merged into a
// sketch for each piece of the plan. If a group has both, all end up in sketches.
type uniqueCounter struct {
	*scanner
	label string

	sightings []sighting
	pieces    map[*windows][]*downsample.Sketch
	spare     []*downsample.Sketch
	window    downsample.Sketch
	// held is the most memory that the counter has needed.
	held int
}

// A sighting is a value, by its hash, in the windows of the steps from from up to but not including to.
type sighting struct {
	hash     uint64
	from, to int32
}

func (c *uniqueCounter) count(group []int) (points, error) {
	for _, sketches := range c.pieces {
		for _, sketch := range sketches {
			if sketch != nil {
				sketch.Reset()
				c.spare = append(c.spare, sketch)
			}
		}
	}
	c.sightings, c.pieces = c.sightings[:0], map[*windows][]*downsample.Sketch{}
	for _, series := range group {
		if err := cmp.Or(c.add(series), c.ctx.Err(), c.hold(16*len(c.sightings))); err != nil {
			return points{}, err
		}
	}
	c.joinSightings()

	counts := make([]float64, c.grid.n)
	if len(c.pieces) == 0 {
		c.countExactly(counts)
	} else if err := c.estimate(counts); err != nil {
		return points{}, err
	}
	for step, count := range counts {
		if count == 0 {
			counts[step] = absent
		}
	}
	result := points{values: counts}.trimmed()
	result.values = slices.Clone(result.values)
	return result, c.reserve(8*len(result.values) + rowOverhead)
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
	case fold != nil && slices.Contains(fold.Unique, c.label):
		return c.addSketches(series, slices.Index(fold.Unique, c.label))
	case fold != nil && (fold.Folds(c.label) || c.label == downsample.ValueLabel):
		return view.FoldedError("count", c.label, c.selection.Value(series, labels.MetricName), fold)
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
		c.pieces[ws] = make([]*downsample.Sketch, len(ws.plan.Pieces))
	}
	pieces, sketches := ws.plan.Pieces, c.pieces[ws]
	err = c.reader.EachSketch(series, ws.plan, label, func(t int64, stored *downsample.SketchColumn, rows downsample.Run) error {
		piece := sort.Search(len(pieces), func(i int) bool { return pieces[i].Hi >= t })
		if sketches[piece] == nil {
			sketches[piece] = c.emptySketch()
		}
		c.hourly = c.hourly || t <= ws.rolledThrough
		for row := rows.Lo; row < rows.Hi; row++ {
			if err := sketches[piece].MergeStored(stored.At(row)); err != nil {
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

func (c *uniqueCounter) emptySketch() *downsample.Sketch {
	if len(c.spare) == 0 {
		return new(downsample.Sketch)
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
	c.sightings = joined
}

func (c *uniqueCounter) countExactly(counts []float64) {
	for _, s := range c.sightings {
		if counts[s.from]++; int(s.to) < len(counts) {
			counts[s.to]--
		}
	}
	for step := 1; step < len(counts); step++ {
		counts[step] += counts[step-1]
	}
}

func (c *uniqueCounter) estimate(counts []float64) error {
	slices.SortFunc(c.sightings, func(a, b sighting) int { return cmp.Compare(a.from, b.from) })
	var open []sighting
	var parts []*downsample.Sketch
	for step, coming := 0, c.sightings; step < len(counts); step++ {
		if err := c.ctx.Err(); err != nil {
			return err
		}
		for ; len(coming) > 0 && int(coming[0].from) <= step; coming = coming[1:] {
			open = append(open, coming[0])
		}
		open = slices.DeleteFunc(open, func(s sighting) bool { return int(s.to) <= step })
		if parts = c.appendPieces(parts[:0], step); len(parts) == 1 && len(open) == 0 {
			counts[step] = float64(parts[0].Estimate())
			continue
		}
		c.window.Reset()
		for _, part := range parts {
			c.window.Merge(part)
		}
		for _, s := range open {
			c.window.Add(s.hash)
		}
		counts[step] = float64(c.window.Estimate())
	}
	return nil
}

// appendPieces appends the sketches of the pieces in a step's window.
func (c *uniqueCounter) appendPieces(dst []*downsample.Sketch, step int) []*downsample.Sketch {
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
