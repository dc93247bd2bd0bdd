package demo

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// scrapeSelf stores the server's own metrics as a Prometheus would, under the job rollcall.
func (d *Demo) scrapeSelf(now time.Time) error {
	families, err := d.opts.Metrics.Gather()
	if err != nil {
		return err
	}
	at := model.TimeFromUnixNano(now.UnixNano())
	samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{Timestamp: at}, families...)
	if err != nil {
		return err
	}
	for _, family := range families {
		d.writer.describe(family.GetName(), model.MetricType(strings.ToLower(family.GetType().String())), family.GetHelp())
	}
	up := &model.Sample{Metric: model.Metric{model.MetricNameLabel: "up"}, Value: 1}
	target := model.LabelSet{model.JobLabel: "rollcall", model.InstanceLabel: model.LabelValue(d.opts.Instance)}
	for _, scraped := range append(samples, up) {
		for name, value := range target {
			if own, clashes := scraped.Metric[name]; clashes {
				scraped.Metric[model.ExportedLabelPrefix+name] = own
			}
			scraped.Metric[name] = value
		}
		s := new(series)
		for _, name := range slices.Sorted(maps.Keys(scraped.Metric)) {
			s.label(string(name), string(scraped.Metric[name]))
		}
		s.add(int64(at), float64(scraped.Value))
		d.writer.add(s)
	}
	return d.writer.commit()
}
