package load

import (
	"testing"
	"time"

	"github.com/golang/snappy"
	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/bench/internal/fleet"
)

// BenchmarkFloor is the least that a server can do with the requests of the Live
// workload: decompress them, and hash each series' labels, whose places it is told.
func BenchmarkFloor(b *testing.B) {
	type request struct {
		body   []byte
		labels [][2]int
	}
	const hostsPerRequest = samplesPerRequest / fleet.SeriesPerHost
	requests := make([]request, 1000/hostsPerRequest)
	for i := range requests {
		var message []byte
		for number := range hostsPerRequest {
			host := fleet.NewHost(1, i*hostsPerRequest+number, time.Now(), 15*time.Second)
			at, values := host.Scrape()
			for j, v := range values {
				labels := EncodeLabels(host.Labels[j])
				message = appendSeries(message, labels, []int64{at}, []float64{v})
				end := len(message) - fieldSize(sampleSize(at, v))
				requests[i].labels = append(requests[i].labels, [2]int{end - len(labels), end})
			}
		}
		requests[i].body = snappy.Encode(nil, message)
	}

	var message []byte
	for i := 0; b.Loop(); i++ {
		r := requests[i%len(requests)]
		var err error
		if message, err = snappy.Decode(message[:cap(message)], r.body); err != nil {
			b.Fatal(err)
		}
		for _, place := range r.labels {
			xxh3.Hash128(message[place[0]:place[1]])
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*samplesPerRequest), "ns/sample")
}
