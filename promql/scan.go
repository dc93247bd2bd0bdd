package promql

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/promql/parser/posrange"
	"github.com/prometheus/prometheus/schema"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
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

	keepsName bool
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
	selection, err := s.snapshot.Select(span, s.selector.LabelMatchers...)
	if err != nil {
		return err
	}
	for _, series := range selection.Series {
		s.traits |= series.Traits
		s.irreplaceable = s.irreplaceable || series.Fold != nil || series.RolledThrough > s.extent().Lo
	}
	if s.needsEngine() {
		return errDeclined
	}
	s.selection, s.resolved = selection, map[resolution]*windows{}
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
	case f == nil || f.histogram == nil:
		return true
	}
	// With no whole hour in a window, there is nothing to gain.
	return !s.irreplaceable && (s.length < downsample.Hour || f.FineOnly)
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

// windowsOf returns the windows of a series, and the function that applies to it.
func (s *scanner) windowsOf(series *view.Series) (*windows, *function, error) {
	f, r := s.function, resolution{granularity: 1, rolledThrough: series.RolledThrough}
	if series.Fold != nil {
		f, r.granularity = f.forEvents, series.Fold.Granularity
	}
	r.function = f
	if s.last != nil && s.last.resolution == r {
		return s.last, f, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resolved[r] == nil {
		if err := s.reserve(windowOverhead * s.grid.n); err != nil {
			return nil, nil, err
		}
		s.resolved[r] = s.resolve(r)
	}
	s.last = s.resolved[r]
	return s.last, f, nil
}

// windowOverhead is about the memory that planning takes for each step.
const windowOverhead = 96

// A scanner scans one series after another, for one goroutine.
type scanner struct {
	*scan
	reader *view.Reader
	last   *windows

	rows           *downsample.Rows
	layout         layout
	merged         downsample.Rows
	need           downsample.Columns
	finished, laid []float64
	arrays         arrayScratch
	builder        labels.ScratchBuilder

	annotations annotations.Annotations
	// doubtful is set by a function whose result the engine might better.
	doubtful, hourly bool
	// checkedName is the last metric name that was checked for being a counter's.
	checkedName string
}

// merge returns the summary of each window, but for its times and count, which are the layout's.
func (s *scanner) merge() *downsample.Rows {
	s.merged.Reset()
	s.merged.AppendMergedValues(s.rows, s.layout.runs, s.need&^(1<<downsample.Count))
	return &s.merged
}

// series returns the points of one series, which are valid until the next call.
func (s *scanner) series(i int) (points, error) {
	if s.onArrays != nil {
		return s.seriesOnArrays(i)
	}
	series := &s.selection.Series[i]
	if series.Fold != nil && s.skips(series.Fold) {
		return points{}, nil
	}
	ws, f, err := s.windowsOf(series)
	if err != nil {
		return points{}, err
	}
	if s.rows, err = s.reader.Rows(i, ws.plan); err != nil || s.rows.Len() == 0 {
		return points{}, err
	}
	l := &s.layout
	if l.fit(ws, s.rows, f); len(l.runs) == 0 {
		return points{}, nil
	}
	s.need, s.finished = f.Need, codec.Resize(s.finished, len(l.runs))
	f.finish(s, s.finished)
	if s.doubtful && !s.irreplaceable {
		return points{}, errDeclined
	}
	for k := range l.hourlyWindows() {
		if s.hourly = true; f.scales && !isAbsent(s.finished[k]) {
			s.finished[k] *= l.scale(k)
		}
	}

	var histograms []*histogram.FloatHistogram
	if series.Traits&raw.HasHistograms != 0 && !f.ignoresType {
		if histograms, err = s.finishHistograms(i, f, s.finished); err != nil {
			return points{}, err
		}
	}
	result := s.spread(s.finished, histograms)
	if series.Fold == nil && (s.name == "rate" || s.name == "increase") {
		s.checkCounterName(i, result)
	}
	return result, nil
}

// spread puts the values of the layout's windows at their steps.
func (s *scanner) spread(values []float64, histograms []*histogram.FloatHistogram) points {
	steps := s.layout.steps
	p := points{from: int(steps[0]), values: values, histograms: histograms}
	n := int(steps[len(steps)-1]) - p.from + 1
	if n == len(steps) {
		return p.trimmed()
	}
	s.laid = codec.Resize(s.laid, n)
	codec.Fill(s.laid, absent)
	if p.values = s.laid; histograms != nil {
		p.histograms = make([]*histogram.FloatHistogram, n)
	}
	for k, step := range steps {
		if p.values[int(step)-p.from] = values[k]; histograms != nil {
			p.histograms[int(step)-p.from] = histograms[k]
		}
	}
	return p.trimmed()
}

// checkCounterName gives Prometheus's notice on a rate of what is not named like a counter.
func (s *scanner) checkCounterName(series int, result points) {
	hasFloats := false
	for i := 0; i < len(result.values) && !hasFloats; i++ {
		hasFloats = !isAbsent(result.values[i]) && (result.histograms == nil || result.histograms[i] == nil)
	}
	if !hasFloats || s.checkedName != "" && s.selector.Name != "" {
		return
	}
	name := s.selection.Value(series, model.MetricNameLabel)
	if name == s.checkedName {
		return
	}
	s.checkedName = name
	if !slices.ContainsFunc([]string{"_total", "_sum", "_count", "_bucket"}, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) {
		s.annotations.Add(annotations.NewPossibleNonCounterInfo(strings.Clone(name), s.position))
	}
}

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
