package promql

import (
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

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
	steady         steadyScratch
	builder        labels.ScratchBuilder

	annotations annotations.Annotations
	// doubtful is set by a function whose result the engine might better.
	doubtful, hourly bool
	// stopped is set if merging was cut short.
	stopped error
	// checkedName is the last metric name that was checked for being a counter's.
	checkedName string
	// uses counts the scans that it has served before.
	uses int
}

// merge returns the summary of each window, but for its times and count, which are the layout's.
func (s *scanner) merge() *downsample.Rows {
	s.merged.Reset()
	s.mergeInto(&s.merged, s.need&^(1<<downsample.Count))
	return &s.merged
}

// maxMergeRows is about how many rows can be merged in ten milliseconds.
const maxMergeRows = 1 << 23

// mergeInto appends columns of each window's summary. Long windows at a short step make
// one series a lot of work, so it looks up now and then, and if the query has ended, skimps the rest.
func (s *scanner) mergeInto(dst *downsample.Rows, need downsample.Columns) {
	for runs := s.layout.runs; len(runs) > 0; {
		batch := runs[:min(len(runs), 1+maxMergeRows/s.rows.Len())]
		if runs = runs[len(batch):]; len(runs) > 0 {
			s.stopped = s.ctx.Err()
		}
		if s.stopped != nil {
			batch = slices.Repeat([]downsample.Run{{Hi: 1}}, len(batch))
		}
		dst.AppendMergedValues(s.rows, batch, need)
	}
}

// fit brings the layout up to date with the series' rows.
func (s *scanner) fit(ws *windows, f *function) {
	if l := &s.layout; l.fit(ws, s.rows, f, s.begins) {
		l.merged.Reset()
		l.merged.AppendMerged(s.rows, l.runs, 0)
		s.mergeInto(&l.merged, f.Need&(1<<downsample.Count))
	}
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
	s.hourly = s.hourly || ws.hourly > 0
	if s.rows, err = s.reader.Rows(i, ws.plan); err != nil {
		return points{}, err
	}
	if found, err := s.finishWindows(ws, f); !found || err != nil {
		return points{}, err
	}
	l := &s.layout
	for k := range l.hourlyWindows() {
		if f.scales && !isAbsent(s.finished[k]) {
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
	if series.Fold == nil && s.isCounterRate() {
		s.checkCounterName(i, result)
	}
	return result, nil
}

// finishWindows sets s.finished to the value of each window that holds any of s.rows, and reports whether one does.
func (s *scanner) finishWindows(ws *windows, f *function) (bool, error) {
	if s.rows.Len() == 0 {
		return false, nil
	}
	if s.fit(ws, f); len(s.layout.runs) == 0 {
		return false, nil
	}
	s.need, s.finished = f.Need, codec.Resize(s.finished, len(s.layout.runs))
	f.finish(s, s.finished)
	if s.stopped == nil && s.doubtful && !s.irreplaceable {
		return false, errDeclined
	}
	return true, s.stopped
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
	if s.checkedName != "" && s.selector.Name != "" || !result.hasFloats() {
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

// windowsOf returns the windows of a series, and the function that applies to it.
func (s *scanner) windowsOf(series *view.Series) (*windows, *function, error) {
	f, r := s.function, resolution{granularity: 1, rolledThrough: series.RolledThrough}
	if series.Fold != nil {
		f, r.granularity = f.forEvents, series.Fold.Granularity
	}
	if series.Traits&raw.HasHistograms != 0 && s.onRawHistograms != nil {
		f = s.onRawHistograms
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
		s.resolved[r] = s.engine.recent.resolve(s.window, r)
	}
	s.last = s.resolved[r]
	return s.last, f, nil
}

// windowOverhead is about the memory that planning takes for each step.
const windowOverhead = 96
