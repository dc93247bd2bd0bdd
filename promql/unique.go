package promql

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const (
	uniqueCount        = "unique_count"
	uniqueUnion        = "unique_union"
	uniqueIntersection = "unique_intersection"
	uniqueDifference   = "unique_difference"
)

// uniqueFunctions take one or two ranges, the label to count, and labels to group by.
var uniqueFunctions = func() map[string]*parser.Function {
	all := map[string]*parser.Function{}
	for name, ranges := range map[string]int{uniqueCount: 1, uniqueUnion: 2, uniqueIntersection: 2, uniqueDifference: 2} {
		all[name] = &parser.Function{
			Name:       name,
			ArgTypes:   append(slices.Repeat([]parser.ValueType{parser.ValueTypeMatrix}, ranges), parser.ValueTypeString, parser.ValueTypeString),
			Variadic:   -1,
			ReturnType: parser.ValueTypeVector,
		}
	}
	return all
}()

func refuseUniqueCounts(expr parser.Expr) (err error) {
	parser.Inspect(expr, func(node parser.Node, _ []parser.Node) error {
		if call, ok := node.(*parser.Call); ok && uniqueFunctions[call.Func.Name] != nil {
			err = badQuery("%s cannot be used inside info", call.Func.Name)
		}
		return err
	})
	return err
}

func (p *planner) uniqueCall(e *parser.Call, g grid) (*table, error) {
	ranges := len(e.Func.ArgTypes) - 2
	var names []string
	for _, arg := range e.Args[ranges:] {
		name, ok := arg.(*parser.StringLiteral)
		if !ok || name.Val == "" {
			return nil, badQuery("%s takes label names in quotes, not %s", e.Func.Name, arg)
		}
		names = append(names, name.Val)
	}
	var scans []*scan
	for _, arg := range e.Args[:ranges] {
		matrix, ok := arg.(*parser.MatrixSelector)
		if !ok {
			return nil, badQuery("%s takes a selector with a range, such as pageviews[1d], not a subquery", e.Func.Name)
		}
		s, err := p.openUnique(matrix, g)
		if declined(err) {
			return nil, badQuery("%s takes a plain range, neither anchored nor smoothed", e.Func.Name)
		}
		if err != nil {
			return nil, err
		}
		scans = append(scans, s)
	}
	return p.countUniques(e.Func.Name, scans, names[0], names[1:])
}

// uniqueScan returns a scan that tells in which windows each series counts.
func (p *planner) uniqueScan(matrix *parser.MatrixSelector, g grid) *scan {
	return &scan{planner: p, node: matrix, window: p.matrixWindow(matrix, g), name: uniqueCount, function: present}
}

func (p *planner) openUnique(matrix *parser.MatrixSelector, g grid) (*scan, error) {
	s, mark := p.uniqueScan(matrix, g), len(p.folded)
	err := s.open()
	p.folded = p.folded[:mark]
	if err != nil || !s.hasPlain || !view.NamesMetrics(s.selector.LabelMatchers) {
		return s, err
	}
	// From before their rule, too, counters count only where they rose, whatever range is asked for.
	areCounters, err := p.source.hasFoldedCounters(s)
	if areCounters {
		s.function = risen
	}
	return s, err
}

func (l local) hasFoldedCounters(s *scan) (bool, error) {
	byName := slices.DeleteFunc(slices.Clone(s.selector.LabelMatchers), func(m *labels.Matcher) bool { return m.Name != model.MetricNameLabel })
	folded, err := l.snapshot.SelectEvents(downsample.Span{Lo: s.extent().Lo, Hi: downsample.Forever}, byName...)
	return err == nil && slices.ContainsFunc(folded.Series, func(series view.Series) bool { return series.Fold.Kind == downsample.KindCounter }), err
}

var risen = functions["increase"].with(func(f *function) {
	increase := f.finish
	f.ignoresType, f.forEvents = true, present
	f.finish = func(s *scanner, out []float64) {
		increase(s, out)
		for k, v := range out {
			if !(v > 0) {
				out[k] = absent
			}
		}
	}
})

// A uniqueGroup is the series of each scan that have one group's labels.
type uniqueGroup struct {
	labels labels.Labels
	series [2][]int
	// told is what the owners in a cluster have made of theirs.
	told [2][][]byte
}

func (local) uniqueGroups(scans []*scan, _ string, grouping []string) ([]uniqueGroup, error) {
	keep := func(name string) bool { return slices.Contains(grouping, name) }
	var all []uniqueGroup
	numbers := map[string]int{}
	var b labels.ScratchBuilder
	for side, s := range scans {
		groups, firsts := s.selection.Group(keep)
		joined := make([]int, len(firsts))
		for group, first := range firsts {
			ls := s.selection.Labels(int(first), keep, &b)
			key := string(ls.Bytes(nil))
			if _, ok := numbers[key]; !ok {
				numbers[key], all = len(all), append(all, uniqueGroup{labels: ls})
			}
			joined[group] = numbers[key]
		}
		for series, group := range groups {
			all[joined[group]].series[side] = append(all[joined[group]].series[side], series)
		}
	}
	return all, nil
}

func (p *planner) countUniques(function string, scans []*scan, label string, grouping []string) (*table, error) {
	for _, s := range scans {
		if err := refuseFolded("group", grouping, s.folds, view.NamesMetrics(s.selector.LabelMatchers)); err != nil {
			return nil, err
		}
	}
	groups, err := p.source.uniqueGroups(scans, label, grouping)
	if err != nil {
		return nil, err
	}
	t := &table{grid: scans[0].grid, rows: make([]row, len(groups))}
	doubts := make([]doubt, len(groups))
	err = p.eachLoaded(scans, label, groups, func(counters []*uniqueCounter) func(int) error {
		counts := make([]float64, t.grid.n)
		return func(i int) (err error) {
			if function == uniqueCount {
				err = counters[0].count(counts)
			} else {
				doubts[i], err = compareSets(function, counters[0], counters[1], counts)
			}
			found := points{values: counts}.trimmed()
			found.values = slices.Clone(found.values)
			t.rows[i] = row{points: found, labels: groups[i].labels}
			return cmp.Or(err, p.reserve(8*len(found.values)+rowOverhead))
		}
	})
	if err != nil {
		return nil, err
	}
	if len(doubts) > 0 {
		if worst := slices.MaxFunc(doubts, func(a, b doubt) int { return cmp.Compare(a.error, b.error) }); worst.error > 0 {
			p.annotations.Add(fmt.Errorf("%s is estimated from sketches, and a result of %.0f has an error of about %.0f, which is over 10%% of it: "+
				"set exact: true in the rule for exact answers", function, worst.value, math.Ceil(worst.error)))
		}
	}
	t.dropEmpty()
	t.sort()
	return t, nil
}

// eachLoaded loads the groups on all cores. newJob is called once for each
// goroutine's counters, one for each scan, and returns what uses them on a group.
func (p *planner) eachLoaded(scans []*scan, label string, groups []uniqueGroup, newJob func([]*uniqueCounter) func(group int) error) error {
	err := parallel(p.ctx, len(groups), func() func(int) error {
		var counters []*uniqueCounter
		for _, s := range scans {
			counters = append(counters, &uniqueCounter{scanner: s.newScanner(), label: label})
		}
		use := newJob(counters)
		return func(i int) error {
			for side, c := range counters {
				if err := c.load(groups[i].series[side], groups[i].told[side]); err != nil {
					return err
				}
			}
			return use(i)
		}
	})
	if err != nil {
		return err
	}
	for _, s := range scans {
		s.report()
	}
	return nil
}

// A doubt is an estimate whose error is too large a part of it.
type doubt struct{ value, error float64 }

// compareSets fills counts with a function of two groups' sets at each step.
func compareSets(function string, a, b *uniqueCounter, counts []float64) (worst doubt, err error) {
	var both downsample.Set
	for step := range counts {
		if err := a.ctx.Err(); err != nil {
			return doubt{}, err
		}
		setA, setB := a.setAt(step), b.setAt(step)
		if function == uniqueUnion {
			setA.Merge(setB)
			counts[step] = countOf(setA)
			continue
		}
		overlap := setA.Overlap(setB, &both)
		switch {
		case overlap.A+overlap.B == 0:
			counts[step] = absent
		case function == uniqueIntersection:
			counts[step] = overlap.Both
		default:
			counts[step] = overlap.A - overlap.Both
		}
		if overlap.Error > counts[step]/10 && overlap.Error > worst.error {
			worst = doubt{counts[step], overlap.Error}
		}
	}
	return worst, nil
}

func countOf(set *downsample.Set) float64 {
	if n := set.Count(); n > 0 {
		return float64(n)
	}
	return absent
}
