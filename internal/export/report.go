package export

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A report collects what CSV or Parquet could not hold.
type report struct {
	stale, payloads, rules omission
	csv                    safetext.CSV
}

// An omission is things of one kind that were left out.
type omission struct {
	count   int
	metrics []string // the first few, and one more to tell that there are others
}

const metricsNamed = 5

func (o *omission) add(ls labels.Labels) {
	o.count++
	if name := ls.Get(model.MetricNameLabel); len(o.metrics) <= metricsNamed && !slices.Contains(o.metrics, name) {
		o.metrics = append(o.metrics, name)
	}
}

// dropStale takes out stale markers, which as NaNs would spoil every sum over a column.
func (r *report) dropStale(p *view.Piece) {
	if !slices.ContainsFunc(p.Samples.V, math.IsNaN) {
		return
	}
	var live raw.Samples
	for i, v := range p.Samples.V {
		if value.IsStaleNaN(v) {
			r.stale.add(p.Labels)
		} else {
			live.Append(&p.Samples, downsample.Run{Lo: int32(i), Hi: int32(i + 1)})
		}
	}
	p.Samples = live
}

func (r *report) warnings(survey *rollcallv1.ExportSurvey, rollups string) []string {
	warnings := survey.Warnings
	warn := func(metrics []string, what string) {
		if len(metrics) == 0 {
			return
		}
		names := strings.Join(metrics[:min(len(metrics), metricsNamed)], ", ")
		if len(metrics) > metricsNamed {
			names += " and others"
		}
		warnings = append(warnings, names+": "+what)
	}
	expired := " in this range have expired, through " + client.FormatTime(survey.ExpiredThrough) + "; --rollups=hour exports what is left"
	if rollups == "" {
		warn(survey.Expired, "raw samples"+expired)
		warn(survey.Omitted, "left out series that a rule keeps only as rows; --rollups=fine or --rollups=hour exports them")
	} else {
		warn(survey.Expired, "fine rows"+expired)
		warn(survey.Omitted, "left out series that have no rule, and so no fine rows; export them without --rollups, or with --rollups=hour")
	}
	warn(r.stale.metrics, fmt.Sprintf("left out stale markers (%d), which only --format=jsonl holds", r.stale.count))
	warn(r.payloads.metrics, fmt.Sprintf("wrote NaNs without their payloads (%d), which CSV cannot hold", r.payloads.count))
	warn(r.rules.metrics, "CSV holds neither rules nor sketches, only each row's unique counts, which do not add up across rows")
	return append(warnings, r.csv.Warnings()...)
}
