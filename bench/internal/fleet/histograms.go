package fleet

import (
	"math"
	"time"
)

// The layout of the native histograms. Each bucket is 9% wider than the one
// before, as client libraries advise, and they reach from 2 ms to half a second.
const (
	Schema      = 3
	FirstBucket = -71
	Buckets     = 64
)

// HistogramsPerHost is the length of the Labels of a host from [NewHistogramHost].
const HistogramsPerHost = len(handlerPaths)

// NewHistogramHost returns a host with a native histogram of latencies for each
// handler. For each series, a scrape has the sum and then [Buckets] counts.
func NewHistogramHost(seed uint64, number int, start time.Time, interval time.Duration) *Host {
	h := newHost(seed, number, start, interval)
	rates := make([][Buckets]float64, HistogramsPerHost)
	for i, path := range handlerPaths {
		h.add("http_request_duration_seconds", "job", "shop", "handler", path)
		peak, middle := (1+5*h.rng.Float64())/float64(1+i*i), Buckets*(0.4+0.2*h.rng.Float64())
		for b := range Buckets {
			distance := (float64(b) - middle) / 7
			rates[i][b] = peak * math.Exp(-distance*distance/2)
		}
	}
	totals := make([]float64, HistogramsPerHost*(1+Buckets))
	h.advance = func(dst []float64, seconds float64) []float64 {
		if h.happens(meanServiceUptime) {
			clear(totals)
		}
		for i := range rates {
			own := totals[i*(1+Buckets):]
			for b, rate := range rates[i] {
				if n := float64(noisy(h.rng, rate*seconds)); n > 0 {
					own[0] += n * math.Exp2((float64(FirstBucket+b)-h.rng.Float64())/(1<<Schema))
					own[1+b] += n
				}
			}
		}
		return append(dst, totals...)
	}
	h.advance(nil, meanServiceUptime.Seconds()*h.rng.Float64())
	return h
}
