package series

import (
	"fmt"
	"maps"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// ReadExposition reads a gzipped scrape in Prometheus's text format. Each series has one sample.
func ReadExposition(path string) (Set, error) {
	text, err := gunzip(path)
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var set Set
	for _, family := range slices.Sorted(maps.Keys(families)) {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, families[family])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for _, sample := range samples {
			s := Series{Labels: Labels{}}
			for name, value := range sample.Metric {
				if value != "" {
					s.Labels[string(name)] = string(value)
				}
			}
			s.Append(int64(sample.Timestamp), float64(sample.Value))
			set = append(set, s)
		}
	}
	return set, nil
}
