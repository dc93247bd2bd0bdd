package promql

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/promql/parser/posrange"
	"github.com/prometheus/prometheus/schema"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

var errHourly = fmt.Errorf("%w: raw samples have expired in part of this range, so the answer there is hourly", annotations.PromQLInfo)

// A scan applies one function to the windows of every series that a selector finds.
type scan struct {
	*planner
	window
	name     string // of the function, or "" for a selector
	position posrange.PositionRange
	// One of these is set.
	function *function
	onArrays arrayFunc

	// onRawHistograms stands in for a function that the rollups of histograms cannot answer.
	onRawHistograms *function

	keepsName bool
	// begins is the time of the first sample of which only a rollup is left.
	begins    int64
	selection *view.Selection
	traits    raw.Traits
	// irreplaceable is set if the engine, which sees only raw samples, would not give the same answer.
	irreplaceable bool
	folds         []foldedRead
	// twins is nil, or lists under the first series with some labels all that have them.
	twins    [][]int
	scanners []*scanner

	mu       sync.Mutex
	resolved map[resolution]*windows
}

func (p *planner) selectorScan(e *parser.VectorSelector, g grid) *scan {
	return &scan{planner: p, window: window{e, p.lookback, g}, position: e.PosRange, function: selector, keepsName: true}
}

// callScan returns nil for a call that is no scan.
func (p *planner) callScan(e *parser.Call, g grid) *scan {
	if len(e.Args) == 0 {
		return nil
	}
	if vector, ok := e.Args[0].(*parser.VectorSelector); ok && e.Func.Name == "timestamp" {
		s := p.selectorScan(vector, g)
		s.name, s.function, s.keepsName = e.Func.Name, timestamp, false
		return s
	}
	matrix, ok := e.Args[len(e.Args)-1].(*parser.MatrixSelector)
	if !ok {
		return nil
	}
	s := &scan{planner: p, window: p.matrixWindow(matrix, g), name: e.Func.Name, position: matrix.PositionRange()}
	if s.function, s.onArrays = functions[s.name], arrayFunction(e); s.function == nil && s.onArrays == nil {
		return nil
	}
	s.keepsName = s.function != nil && s.function.keepsName
	return s
}

// scanOf returns nil for an expression that is no scan.
func (p *planner) scanOf(expr parser.Expr, g grid) *scan {
	switch e := expr.(type) {
	case *parser.VectorSelector:
		return p.selectorScan(e, g)
	case *parser.Call:
		return p.callScan(e, g)
	}
	return nil
}

// open selects the scan's series, and declines if they need the engine.
func (s *scan) open() error {
	switch {
	case s == nil || s.selector.Anchored || s.selector.Smoothed || s.length <= 0:
		return errDeclined
	case s.selection != nil:
		return nil
	}
	if s.function == nil || s.function.forEvents == nil {
		if err := s.refuseEvents(s.name, s.window); err != nil {
			return err
		}
	}
	events, err := s.snapshot.SelectEvents(s.reach(), s.selector.LabelMatchers...)
	if err != nil {
		return err
	}
	span := s.extent()
	if !span.Empty() && (len(events.Series) > 0 || s.snapshot.IsRolled(s.reach())) {
		span = s.reach()
	}
	s.snapshot.WarnOfGaps(&s.annotations, s.reach())
	selection, err := s.snapshot.Select(span, s.selector.LabelMatchers...)
	if err != nil {
		return err
	}
	s.begins = downsample.Forever
	for i, series := range selection.Series {
		if series.RolledThrough != downsample.Never {
			s.begins = min(s.begins, selection.Span(i).Lo+1)
		}
		s.traits |= series.Traits
		s.irreplaceable = s.irreplaceable || series.Fold != nil || series.RolledThrough > s.extent().Lo
	}
	if s.needsEngine() {
		return errDeclined
	}
	s.selection, s.resolved = selection, map[resolution]*windows{}
	if f := s.function; s.givesHistograms() && f.histogram == nil {
		s.onRawHistograms = f.with(func(f *function) { f.FineOnly, f.histogram = true, rawHistograms })
	}
	if len(events.Series) == 0 {
		return nil
	}
	err = s.noteFolds()
	s.findTwins()
	return err
}

func (s *scan) needsEngine() bool {
	f := s.function
	switch {
	case s.traits&raw.HasStarts != 0 && s.engine.opts.experimental && f != nil && f.readsStarts:
		return true
	case !s.givesHistograms():
		return false
	case f == nil:
		return true
	}
	// With no whole hour to take from a rollup, there is nothing to gain.
	return !s.irreplaceable && (f.histogram == nil || s.length < downsample.Hour || f.FineOnly)
}

func (s *scan) givesHistograms() bool {
	return s.traits&raw.HasHistograms != 0 && (s.function == nil || !s.function.ignoresType)
}

func namesOneMetric(selector *parser.VectorSelector) bool {
	return slices.ContainsFunc(selector.LabelMatchers, func(m *labels.Matcher) bool {
		return m.Name == model.MetricNameLabel && m.Type == labels.MatchEqual
	})
}

func isNotName(name string) bool { return !schema.IsMetadataLabel(name) }

// run divides n jobs among scanners on all cores. newJob is called once for each
// scanner, and returns what does a job with it.
func (s *scan) run(n int, newJob func(*scanner) func(job int) error) error {
	err := parallel(s.ctx, n, func() func(int) error { return newJob(s.newScanner()) })
	if err == nil {
		s.report()
	}
	s.scanners = nil
	return err
}

func (s *scan) newScanner() *scanner {
	s.scanners = append(s.scanners, &scanner{scan: s, reader: s.selection.NewReader()})
	return s.scanners[len(s.scanners)-1]
}

// report adds what the scanners have counted and noticed to the query's.
func (s *scan) report() {
	s.stats.Series += int64(len(s.selection.Series))
	for _, scanner := range s.scanners {
		s.stats.add(0, scanner.reader.Stats)
		s.annotations.Merge(scanner.annotations)
		if scanner.hourly {
			s.annotations.Add(errHourly)
		}
	}
}

// scanTable runs a scan, and keeps every series.
func (p *planner) scanTable(s *scan) (*table, error) {
	if err := s.open(); err != nil {
		return nil, err
	}
	n := len(s.selection.Series)
	t := &table{grid: s.grid, rows: make([]row, n)}
	err := s.run(n, func(scanner *scanner) func(int) error {
		return func(i int) error {
			found, err := scanner.joined(i)
			if err != nil || len(found.values) == 0 {
				return err
			}
			found.values = slices.Clone(found.values)
			t.rows[i] = row{points: found, labels: s.selection.Labels(i, nil, &scanner.builder)}
			if !s.keepsName {
				p.dropName(&t.rows[i])
			}
			return p.reserve(8*len(found.values) + rowOverhead)
		}
	})
	if err != nil {
		return nil, err
	}
	t.dropEmpty()
	return t, p.sortAndJoin(t)
}

// declined reports whether err leaves a subtree to the engine.
func declined(err error) bool { return errors.Is(err, errDeclined) }
