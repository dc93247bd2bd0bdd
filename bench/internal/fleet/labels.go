package fleet

import (
	"fmt"
	"maps"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

var regions = [...]string{"eu-west-1", "us-east-1", "us-west-2", "ap-south-1"}

// Instance returns the instance label of the host with the given number.
func Instance(number int) string { return fmt.Sprintf("host-%04d:9100", number) }

func targetLabels(number int) series.Labels {
	region := regions[number%len(regions)]
	return series.Labels{
		"instance": Instance(number),
		"job":      "node",
		"env":      "production",
		"region":   region,
		"cluster":  fmt.Sprintf("%s-%c", region, 'a'+number%3),
	}
}

// add declares the next series: the target's labels, a name, and more labels
// as names and values in turn. An empty value removes a label.
func (h *Host) add(name string, pairs ...string) {
	labels := maps.Clone(h.target)
	labels[series.NameLabel] = name
	for i := 0; i < len(pairs); i += 2 {
		labels[pairs[i]] = pairs[i+1]
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	h.Labels = append(h.Labels, labels)
}
