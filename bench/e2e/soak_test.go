package e2e

import (
	"flag"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

var soakSpan = flag.Duration("soak", 16*time.Hour, "sample time that the soak test covers, as fast as it can")

// The soak scrapes pods each minute, and replaces a few of them each time.
const (
	soakPods    = 3000
	soakChurn   = 300
	soakMiB     = 96
	soakQueries = 10 // scrapes apart
)

func TestMemoryAndOpenFilesStayLevelUnderChurn(t *testing.T) {
	rollcall := prepare(t, server.Rollcall)
	rollcall.Flags = []string{"--memory", strconv.Itoa(soakMiB) + "MiB"}
	must(t, rollcall.Start(t.Context()))
	w := load.NewWriter(rollcall.URL())
	defer w.Close()

	name := load.EncodeLabels(series.Labels{series.NameLabel: "work_total", "job": "batch"})
	scrapes, start := int(*soakSpan/time.Minute), time.Now().Truncate(time.Minute).Add(-*soakSpan)
	var most [4]server.Footprint // in each quarter of the run
	for scrape := range scrapes {
		now := start.Add(time.Duration(scrape) * time.Minute)
		for pod := scrape * soakChurn; pod < scrape*soakChurn+soakPods; pod++ {
			labels := name.Append("node", strconv.Itoa(pod%30)).Append("pod", "worker-"+strconv.Itoa(pod))
			w.Add(t.Context(), labels, []int64{now.UnixMilli()}, []float64{float64(scrape)})
		}
		must(t, w.Flush(t.Context()))
		if scrape%soakQueries == soakQueries-1 {
			queryPods(t, rollcall, now)
			held, err := rollcall.Footprint(t.Context())
			must(t, err)
			quarter := &most[4*scrape/scrapes]
			*quarter = server.Footprint{ResidentBytes: max(quarter.ResidentBytes, held.ResidentBytes), OpenFiles: max(quarter.OpenFiles, held.OpenFiles)}
		}
	}

	for i, held := range most {
		t.Logf("quarter %d: at most %.0f MiB and %.0f open files", i+1, held.ResidentBytes/(1<<20), held.OpenFiles)
	}
	// The first quarter is for warming up. A seal and a merge each have two files open.
	if second, last := most[1], most[3]; last.ResidentBytes > 1.25*second.ResidentBytes || last.OpenFiles > second.OpenFiles+4 {
		t.Error("the last quarter is above the second")
	}
	peak, err := rollcall.PeakMemory()
	if must(t, err); peak > soakMiB<<20 {
		t.Errorf("the peak is %d MiB, and the budget %d", peak>>20, soakMiB)
	}
}

func queryPods(t *testing.T, rollcall *server.Server, now time.Time) {
	hourAgo := now.Add(-time.Hour)
	if got := ask(t, rollcall, promapi.Instant("count(last_over_time(work_total[30s]))", now)).Series[0].Values[0]; got != soakPods {
		t.Fatalf("%.0f pods at %s, want %d", got, now, soakPods)
	}
	for _, request := range []promapi.Request{
		promapi.Range("sum by (node) (rate(work_total[5m]))", hourAgo, now, time.Minute),
		promapi.Series(hourAgo, now, `{node=~"1|2"}`),
		promapi.LabelValues("node", hourAgo, now),
	} {
		if ask(t, rollcall, request).Empty() {
			t.Fatalf("%v: the answer is empty", request)
		}
	}
}
