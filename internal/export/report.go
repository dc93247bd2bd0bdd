package export

import (
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

// A report collects what the output lacks.
type report struct {
	expiredSamples, expiredRows omission
	expiredThrough              int64
	folded, mixed, plain        omission
	stale, payloads, rules      omission
	csv                         safetext.CSV
}

// An omission is things of one kind that were left out.
type omission struct {
	count   int
	metrics []string // the first few, and one more to tell that there are others
}

const metricsNamed = 5

func (o *omission) add(ls labels.Labels, count int) {
	o.count += count
	if name := ls.Get(model.MetricNameLabel); count > 0 && len(o.metrics) <= metricsNamed && !slices.Contains(o.metrics, name) {
		o.metrics = append(o.metrics, name)
	}
}

func (r *report) warnings() []string {
	var warnings []string
	warn := func(o omission, what string) {
		if o.count == 0 {
			return
		}
		names := strings.Join(o.metrics[:min(len(o.metrics), metricsNamed)], ", ")
		if len(o.metrics) > metricsNamed {
			names += " and others"
		}
		warnings = append(warnings, names+": "+what)
	}
	expired := " have expired, through " + client.FormatTime(r.expiredThrough) + "; --rollups=hour exports what is left"
	warn(r.expiredSamples, "raw samples in this range"+expired)
	warn(r.expiredRows, "fine rows in this range"+expired)
	warn(r.folded, "left out series that a rule keeps only as rows; --rollups=fine or --rollups=hour exports them")
	warn(r.mixed, "left out samples from the hours in which the same series has a rule's rows, since the server adds the two up")
	warn(r.plain, "left out series that have no rule, and so no fine rows; export them without --rollups, or with --rollups=hour")
	warn(r.stale, "left out stale markers ("+strconv.Itoa(r.stale.count)+"), which only --format=jsonl holds")
	warn(r.payloads, "wrote NaNs without their payloads ("+strconv.Itoa(r.payloads.count)+"), which CSV cannot hold")
	warn(r.rules, "CSV holds neither rules nor sketches, only each row's unique counts, which do not add up across rows")
	return append(warnings, r.csv.Warnings()...)
}
