package fleet

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

func record(seed uint64, scrapes int) series.Set {
	host := NewHost(seed, 3, time.Unix(1e9, 0), 30*time.Second)
	set := make(series.Set, len(host.Labels))
	for i, labels := range host.Labels {
		set[i].Labels = labels
	}
	for range scrapes {
		at, values := host.Scrape()
		for i, v := range values {
			set[i].Append(at, v)
		}
	}
	return set
}

func TestHostHasTheDocumentedShape(t *testing.T) {
	const scrapes = 10_000
	set := record(1, scrapes)
	if n := len(set.ByLabels()); n != SeriesPerHost || set.Samples() != n*scrapes {
		t.Fatalf("%d distinct series with %d samples", n, set.Samples())
	}
	constants, resets := 0, 0
	for _, s := range set {
		if n := len(s.Labels); n < 6 || n > 8 {
			t.Errorf("%v has %d labels", s.Labels, n)
		}
		if slices.Min(s.Values) == slices.Max(s.Values) {
			constants++
		}
		if strings.HasSuffix(s.Labels[series.NameLabel], "_total") && !slices.IsSorted(s.Values) {
			resets++
		}
	}
	if share := constants * 100 / len(set); share < 43 || share > 47 {
		t.Errorf("%d%% of the series are constant, want about 45%%", share)
	}
	if resets == 0 || !slices.IsSorted(set[0].Times) {
		t.Errorf("%d counters were reset; times ascend: %v", resets, slices.IsSorted(set[0].Times))
	}
}

func TestTheSeedAloneDecidesTheSamples(t *testing.T) {
	set := record(1, 100)
	if same, other := set.Missing(record(1, 100)), set.Missing(record(2, 100)); same != 0 || other == 0 {
		t.Errorf("%d samples differ with the same seed and %d with another", same, other)
	}
}
