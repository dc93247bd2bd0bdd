package importer

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// Counting drops a series' name, so each metric is a term of its own in a query.
const metricsPerQuery = 25

// A comparison counts each metric's samples with PromQL on both sides, which shares no step with the copy.
type comparison struct {
	*copier
	// overlap is 1 where a range includes its start, as before Prometheus 3.
	overlap int64

	samples             int64 // in the source, of the metrics that were compared
	uncounted           int64 // in parts of hours whose raw samples have expired
	compared            map[string]bool
	folded, fewer, more map[string]int64 // samples by metric
}

// compare reports how the counts differ, and fails if samples are missing.
func (c *copier) compare(ctx context.Context) error {
	x := &comparison{copier: c, compared: map[string]bool{}, folded: map[string]int64{}, fewer: map[string]int64{}, more: map[string]int64{}}
	steps, err := c.sourceNumber(ctx, "count_over_time(vector(1)[1s:1s])", 1000)
	if err == nil {
		x.overlap = max(int64(steps)-1, 0)
		// Periods leave no gaps, so they do not rest on what remote read said was empty.
		after := c.span.Lo
		err = c.eachWindow(ctx, c.span, downsample.Day, func(w downsample.Span) error {
			w.Lo, after = after, w.Hi
			return x.comparePeriod(ctx, w)
		})
		if err == nil && after < c.span.Hi {
			err = x.comparePeriod(ctx, downsample.Span{Lo: after, Hi: c.span.Hi})
		}
	}
	if err != nil {
		return fmt.Errorf("the copy is complete, but its counts could not be compared: %w", err)
	}
	return x.report()
}

// comparePeriod takes the whole hours apart from the edges, which cannot be counted once raw samples have expired.
func (x *comparison) comparePeriod(ctx context.Context, period downsample.Span) error {
	lo := min(downsample.Ceil(period.Lo, downsample.Hour), period.Hi)
	hi := max(downsample.Floor(period.Hi, downsample.Hour), lo)
	for _, part := range []downsample.Span{{Lo: period.Lo, Hi: lo}, {Lo: lo, Hi: hi}, {Lo: hi, Hi: period.Hi}} {
		if part.Empty() {
			continue
		}
		if err := x.comparePart(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

func (x *comparison) comparePart(ctx context.Context, period downsample.Span) error {
	var selectors []string
	for _, s := range x.selectors {
		selectors = append(selectors, s.String())
	}
	metrics, err := x.metricNames(ctx, selectors, period)
	if err != nil {
		return err
	}
	folded, err := x.metricNames(ctx, x.rules, period)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(metrics, metricsPerQuery) {
		x.showProgress("comparing", period.Lo)
		if err := x.compareMetrics(ctx, period, batch, folded); err != nil {
			return err
		}
	}
	return nil
}

func (x *comparison) compareMetrics(ctx context.Context, period downsample.Span, metrics, folded []string) error {
	vector, err := x.sourceVector(ctx, x.countQuery(metrics, max(period.Hi-period.Lo-x.overlap, 1)), period.Hi)
	if err != nil {
		return err
	}
	want := byMetric(vector)
	for _, name := range folded {
		if n := want[name]; n > 0 {
			x.folded[name] += n
			delete(want, name)
		}
	}
	if len(want) == 0 {
		return nil
	}
	parameters := queryParameters(x.countQuery(slices.Sorted(maps.Keys(want)), period.Hi-period.Lo), period.Hi)
	stored, err := decodeAnswer[queryResult](x.Server.Post(ctx, queryPath, formHeader(), []byte(parameters.Encode())))
	isHourly := slices.ContainsFunc(stored.Infos, func(info string) bool { return strings.Contains(info, "expired") })
	got := byMetric(stored.Data.Result)
	for name, n := range want {
		if isHourly && period.Hi-period.Lo < downsample.Hour {
			x.uncounted += n
			continue
		}
		x.compared[name], x.samples = true, x.samples+n
		if got[name] < n {
			x.fewer[name] += n - got[name]
		} else if got[name] > n {
			x.more[name] += got[name] - n
		}
	}
	return err
}

func (x *comparison) countQuery(metrics []string, width int64) string {
	var terms []string
	for _, name := range metrics {
		var counts []string
		for _, s := range x.selectors {
			s = append(slices.Clip(s), labels.MustNewMatcher(labels.MatchEqual, model.MetricNameLabel, name))
			counts = append(counts, fmt.Sprintf("count_over_time(%s[%dms])", s, width))
		}
		terms = append(terms, fmt.Sprintf(`label_replace(sum(%s), "metric", %q, "", "")`, strings.Join(counts, " or "), strings.ReplaceAll(name, "$", "$$")))
	}
	return strings.Join(terms, " or ")
}

func byMetric(vector model.Vector) map[string]int64 {
	counts := map[string]int64{}
	for _, sample := range vector {
		counts[string(sample.Metric["metric"])] = int64(math.Round(float64(sample.Value)))
	}
	return counts
}

func (x *comparison) report() error {
	if len(x.folded) > 0 {
		x.note("rules fold these metrics, so their samples are not compared: %s", listCounts(x.folded))
	}
	if x.uncounted > 0 {
		x.note("%s at the ends of the period are not compared, since Rollcall keeps only whole hours of that age", count(x.uncounted, "sample"))
	}
	if len(x.more) > 0 {
		x.note("Rollcall has samples that the source has not, as from another sender: %s", listCounts(x.more))
	}
	switch {
	case len(x.fewer) > 0 && x.total.Standby > 0:
		x.note("Rollcall keeps another replica, which has fewer samples: %s", listCounts(x.fewer))
	case len(x.fewer) > 0:
		return fmt.Errorf("samples of the source are missing in Rollcall: %s\nunless its retention has dropped them, copy them again with --restart", listCounts(x.fewer))
	case len(x.more) > 0:
		x.say("Counts compared: the source has %s in %s, and Rollcall at least as many in each.", count(x.samples, "sample"), count(len(x.compared), "metric"))
	default:
		x.say("Counts match: %s in %s on both sides.", count(x.samples, "sample"), count(len(x.compared), "metric"))
	}
	return nil
}

// listCounts names the first few metrics.
func listCounts(counts map[string]int64) string {
	const few = 10
	var items []string
	for _, name := range slices.Sorted(maps.Keys(counts))[:min(len(counts), few)] {
		items = append(items, fmt.Sprintf("%s (%d)", name, counts[name]))
	}
	if len(counts) > few {
		items = append(items, fmt.Sprintf("and %d more", len(counts)-few))
	}
	return strings.Join(items, ", ")
}
