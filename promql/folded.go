package promql

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A query that leans on a label that a rule has folded gets an error or a
// warning, never an answer that is silently empty or means something else.

// A foldedRead is a scan's reading of a metric under a rule.
type foldedRead struct {
	metric, function string
	fold             *downsample.Fold
}

// compareReads puts idle twins last, since an error should name the rule as it was written.
func compareReads(a, b foldedRead) int {
	switch {
	case a.fold.Idle == b.fold.Idle:
	case a.fold.Idle:
		return 1
	default:
		return -1
	}
	return cmp.Or(strings.Compare(a.metric, b.metric), strings.Compare(a.fold.String(), b.fold.String()))
}

// noteFolds records the rules of a scan's series.
func (s *scan) noteFolds() error {
	var read, refused foldedRead
	noted, oneMetric := map[foldedRead]bool{}, namesOneMetric(s.selector)
	for i, series := range s.selection.Series {
		if series.Fold == nil {
			continue
		}
		if series.Fold != read.fold || !oneMetric && s.selection.Value(i, model.MetricNameLabel) != read.metric {
			read = foldedRead{strings.Clone(s.selection.Value(i, model.MetricNameLabel)), s.name, series.Fold}
			if !noted[read] {
				noted[read], s.folds = true, append(s.folds, read)
			}
		}
		if s.name != "" || series.Fold.Kind != downsample.KindCounter || read == refused || !s.selection.Span(i).Overlaps(s.extent().Widen(series.Fold.Granularity)) {
			continue
		}
		err := view.NoValueError(read.metric, read.fold)
		if view.NamesMetrics(s.selector.LabelMatchers) {
			return err
		}
		s.annotations.Add(err)
		refused = read
	}
	// Which rule an error names must not turn on where the series are stored.
	slices.SortFunc(s.folds, compareReads)
	return nil
}

// skips reports whether a series of events has no part in the scan.
func (s *scan) skips(fold *downsample.Fold) bool {
	switch s.name {
	case "rate", "increase", "absent", "absent_over_time", "timestamp":
		return false
	case "":
		return fold.Kind == downsample.KindCounter
	}
	return fold.Idle || s.function.forEvents == nil
}

func (l local) refuseEvents(function string, w window) error {
	events, err := l.snapshot.SelectEvents(w.extent(), w.selector.LabelMatchers...)
	if err != nil || len(events.Series) == 0 {
		return err
	}
	return fmt.Errorf("%s cannot be used on %s, whose rule (%s) keeps only counts, sums, extremes and sketches: "+
		"use rate, increase, unique_count or {count,sum,avg,min,max,present}_over_time", function, events.Value(0, model.MetricNameLabel), events.Series[0].Fold.Describe())
}

// refuseFolded fails if a rule has folded any of the labels.
func refuseFolded(use string, names []string, reads []foldedRead, onlySource bool) error {
	for _, read := range reads {
		for _, name := range names {
			if read.fold.Hides(name, onlySource) {
				return view.FoldedError(use, name, read.metric, read.fold)
			}
		}
	}
	return nil
}

// hasOneSource reports whether all of an expression's labels come from one selector that names its metric.
func hasOneSource(expr parser.Expr) bool {
	sources := 0
	parser.Inspect(expr, func(node parser.Node, _ []parser.Node) error {
		switch n := node.(type) {
		case *parser.VectorSelector:
			if sources++; !view.NamesMetrics(n.LabelMatchers) {
				sources++
			}
		case *parser.Call:
			if n.Func.Name == "label_replace" || n.Func.Name == "label_join" || n.Func.Name == "info" {
				sources++
			}
		case *parser.AggregateExpr:
			if n.Op == parser.COUNT_VALUES {
				sources++
			}
		}
		return nil
	})
	return sources == 1
}

// labelsRead returns the labels whose values a call uses.
func labelsRead(e *parser.Call) (names []string) {
	var args parser.Expressions
	switch e.Func.Name {
	case "label_replace":
		args = e.Args[3:4]
	case "label_join":
		args = e.Args[3:]
	}
	for _, arg := range args {
		if name, ok := arg.(*parser.StringLiteral); ok {
			names = append(names, name.Val)
		}
	}
	return names
}

// checkAggregation looks at the reads beneath an aggregation.
func (p *planner) checkAggregation(e *parser.AggregateExpr, reads []foldedRead, oneSource bool) error {
	for _, read := range reads {
		keepsMeaning := e.Op == parser.SUM && read.function != "avg_over_time" && read.function != "min_over_time" &&
			read.function != "max_over_time" && read.function != "present_over_time" ||
			e.Op == parser.GROUP ||
			e.Op == parser.MIN && (read.function == "min_over_time" || read.function == "present_over_time") ||
			e.Op == parser.MAX && (read.function == "max_over_time" || read.function == "present_over_time")
		if !keepsMeaning {
			p.warnOfFolding(e.Op.String(), read)
		}
	}
	if e.Without {
		return nil
	}
	return refuseFolded("group", e.Grouping, reads, oneSource)
}

// outlasts reports whether a read would still have had a folded label after an aggregation.
func (read foldedRead) outlasts(e *parser.AggregateExpr) bool {
	isLeft := func(name string) bool { return name != downsample.ValueLabel && !slices.Contains(e.Grouping, name) }
	return e.Without && (read.fold.Keep != nil || slices.ContainsFunc(read.fold.Unique, isLeft) || slices.ContainsFunc(read.fold.Drop, isLeft))
}

// checkComparison looks at the reads that a comparison filters. Whether anything happened at all means the same as ever.
func (p *planner) checkComparison(e *parser.BinaryExpr, reads []foldedRead) {
	if _, positive := cutPositive(e); e.Op.IsComparisonOperator() && !positive {
		for _, read := range reads {
			p.warnOfFolding("a comparison", read)
		}
	}
}

func (p *planner) warnOfFolding(operation string, read foldedRead) {
	if read.fold.FoldsAny() && !read.fold.Idle {
		p.annotations.Add(fmt.Errorf("%s works on the series that are left of %s after its rule (%s), not on those that were sent", operation, read.metric, read.fold.Describe()))
	}
}
