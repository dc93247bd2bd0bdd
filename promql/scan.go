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
	// node is where the scan stands in the query.
	node parser.Expr
	survey
	selection *view.Selection
	// twins is nil, or lists under the first series with some labels all that have them.
	twins    [][]int
	scanners []*scanner

	mu       sync.Mutex
	resolved map[resolution]*windows // nil until the scan is open
}

// A survey is all that planning knows of a scan's series.
type survey struct {
	// begins is the time of the first sample of which only a rollup is left.
	begins int64
	traits raw.Traits
	// irreplaceable is set if the engine, which sees only raw samples, would not give the same answer.
	irreplaceable bool
	// hasPlain is set if any series is under no rule.
	hasPlain bool
	folds    []foldedRead
}

func (p *planner) selectorScan(e *parser.VectorSelector, g grid) *scan {
	return &scan{planner: p, node: e, window: window{e, p.lookback, g}, position: e.PosRange, function: selector, keepsName: true}
}

// callScan returns nil for a call that is no scan.
func (p *planner) callScan(e *parser.Call, g grid) *scan {
	if len(e.Args) == 0 {
		return nil
	}
	if vector, ok := e.Args[0].(*parser.VectorSelector); ok && e.Func.Name == "timestamp" {
		s := p.selectorScan(vector, g)
		s.node, s.name, s.function, s.keepsName = e, e.Func.Name, timestamp, false
		return s
	}
	matrix, ok := soleVariable(e.Args...).(*parser.MatrixSelector)
	if !ok {
		return nil
	}
	s := &scan{planner: p, node: e, window: p.matrixWindow(matrix, g), name: e.Func.Name, position: matrix.PositionRange()}
	if s.function, s.onArrays = functions[s.name], arrayFunction(e); s.function == nil && s.onArrays == nil {
		return nil
	}
	s.keepsName = s.function != nil && s.function.keepsName
	return s
}

// absentScan returns the scan of what is present, or nil if the call's argument is no selector.
func (p *planner) absentScan(e *parser.Call, g grid) *scan {
	switch arg := e.Args[0].(type) {
	case *parser.VectorSelector:
		s := p.selectorScan(arg, g)
		s.node, s.name = e, e.Func.Name
		return s
	case *parser.MatrixSelector:
		return &scan{planner: p, node: e, window: p.matrixWindow(arg, g), name: e.Func.Name, function: present, keepsName: true}
	}
	return nil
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

// isPlain reports whether there is a scan, and nothing is unusual about its window.
func (s *scan) isPlain() bool {
	return s != nil && !s.selector.Anchored && !s.selector.Smoothed && s.length > 0
}

// open selects the scan's series, and declines if they need the engine.
func (s *scan) open() error {
	switch {
	case !s.isPlain():
		return errDeclined
	case s.resolved != nil:
		return nil
	}
	if err := s.source.survey(s); err != nil {
		return err
	}
	return s.settle()
}

func (l local) survey(s *scan) error {
	if s.function == nil || s.function.forEvents == nil {
		if err := l.refuseEvents(s.name, s.window); err != nil {
			return err
		}
	}
	events, err := l.snapshot.SelectEvents(s.reach(), s.selector.LabelMatchers...)
	if err != nil {
		return err
	}
	span, asked, isRolled := s.extent(), s.extent(), l.snapshot.IsRolled(s.reach())
	if !span.Empty() && (len(events.Series) > 0 || isRolled) {
		span = s.reach()
	}
	if isRolled && s.length < downsample.Hour {
		asked = span // such a window moves to the hour before
	}
	l.snapshot.WarnOfGaps(&l.annotations, s.reach())
	if s.selection, err = l.snapshot.SelectAround(asked, span, s.selector.LabelMatchers...); err != nil {
		return err
	}
	s.begins = downsample.Forever
	for i, series := range s.selection.Series {
		if series.RolledThrough != downsample.Never {
			s.begins = min(s.begins, s.selection.Span(i).Lo+1)
		}
		s.traits |= series.Traits
		s.hasPlain = s.hasPlain || series.Fold == nil
		s.irreplaceable = s.irreplaceable || series.Fold != nil || series.RolledThrough > s.extent().Lo
	}
	if len(events.Series) == 0 {
		return nil
	}
	err = s.noteFolds()
	s.findTwins()
	return err
}

// settle draws the conclusions from the survey.
func (s *scan) settle() error {
	if s.needsEngine() {
		return errDeclined
	}
	s.resolved = map[resolution]*windows{}
	if f := s.function; s.givesHistograms() && f.histogram == nil {
		s.onRawHistograms = f.with(func(f *function) { f.FineOnly, f.histogram = true, rawHistograms })
	}
	s.folded = append(s.folded, s.folds...)
	return nil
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
	// With no whole hour to take from a rollup, only rates gain anything.
	gains := s.length >= downsample.Hour || s.isCounterRate() && s.extent().Hi-s.extent().Lo <= maxRawHistograms
	return !s.irreplaceable && (f.histogram == nil || !gains || f.FineOnly)
}

func (s *scan) isCounterRate() bool { return s.name == "rate" || s.name == "increase" }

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
		for _, scanner := range s.scanners {
			scanner.retire()
		}
	}
	s.scanners = nil
	return err
}

func (s *scan) newScanner() *scanner {
	idle := idleScanners.Get().(*scanner)
	idle.scan, s.scanners = s, append(s.scanners, idle)
	idle.reader.Attach(s.selection)
	return idle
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
	rows, err := p.source.rows(s)
	if err != nil {
		return nil, err
	}
	t := &table{s.grid, rows}
	t.dropEmpty()
	return t, p.sortAndJoin(t)
}

func (l local) rows(s *scan) ([]row, error) {
	rows := make([]row, len(s.selection.Series))
	return rows, s.run(len(rows), func(scanner *scanner) func(int) error {
		return func(i int) error {
			found, err := scanner.joined(i)
			if err != nil || len(found.values) == 0 {
				return err
			}
			found.values = slices.Clone(found.values)
			rows[i] = row{points: found, labels: s.selection.Labels(i, nil, &scanner.builder)}
			if !s.keepsName {
				l.dropName(&rows[i])
			}
			return l.reserve(8*len(found.values) + rowOverhead)
		}
	})
}

// declined reports whether err leaves a subtree to the engine.
func declined(err error) bool { return errors.Is(err, errDeclined) }
