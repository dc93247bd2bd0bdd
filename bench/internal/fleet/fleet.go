// Package fleet simulates hosts for a Prometheus to have scraped.
//
// Every host has [SeriesPerHost] series of 6 to 8 labels, from a node exporter
// and one web service: CPU counters in hundredths of a second, byte and request
// counters, latency histograms, gauges, and about 45% that never change. Each
// host is scraped at an offset of its own within the interval, mostly on time,
// now and then a few milliseconds off, and rarely seconds late. Services
// restart and hosts reboot, which resets their counters.
//
// A host may instead mimic real series ([NewMimic]), or have native histograms
// ([NewHistogramHost]).
//
// A host's samples depend only on the seed and its number, so hosts can be
// advanced concurrently and every server gets the same data.
package fleet

import (
	"math/rand/v2"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// SeriesPerHost is the length of the Labels, and of each scrape, of a host from [NewHost].
const SeriesPerHost = 250

const (
	meanServiceUptime = 12 * time.Hour
	meanHostUptime    = 10 * 24 * time.Hour
)

// Host is one scrape target.
type Host struct {
	// Labels names the series, in the order of the values of a scrape.
	Labels []series.Labels

	rng      *rand.Rand
	interval time.Duration
	due      int64
	scraped  int64
	target   series.Labels
	// advance appends the values that the series have some seconds later.
	advance func(dst []float64, seconds float64) []float64
	values  []float64
}

func newHost(seed uint64, number int, start time.Time, interval time.Duration) *Host {
	h := &Host{rng: rand.New(rand.NewPCG(seed, uint64(number))), interval: interval, target: targetLabels(number)}
	h.due = start.UnixMilli() + 1 + h.rng.Int64N(interval.Milliseconds()-1)
	h.scraped = h.due - interval.Milliseconds()
	return h
}

// NewHost returns the host with the given number, first scraped within one
// interval after start.
func NewHost(seed uint64, number int, start time.Time, interval time.Duration) *Host {
	h, n, s := newHost(seed, number, start, interval), new(node), new(service)
	n.register(h)
	s.register(h, number)
	h.advance = func(dst []float64, seconds float64) []float64 {
		rebooted := h.happens(meanHostUptime)
		if rebooted {
			n.reset()
		}
		if rebooted || h.happens(meanServiceUptime) {
			s.reset()
		}
		return s.advance(n.advance(dst, h.rng, seconds), h.rng, seconds)
	}
	return h
}

// Scrape advances the host by one interval and returns the time in milliseconds
// and a value for each series. The values are valid until the next call.
func (h *Host) Scrape() (int64, []float64) {
	at := h.due + h.delay()
	elapsed := float64(at-h.scraped) / 1000
	h.due, h.scraped = h.due+h.interval.Milliseconds(), at
	h.values = h.advance(h.values[:0], elapsed)
	return at, h.values
}

// delay is never 1 or 2 ms, since Prometheus records those as on time.
func (h *Host) delay() int64 {
	switch luck := h.rng.IntN(1000); {
	case luck < 2:
		return h.rng.Int64N(h.interval.Milliseconds() / 3)
	case luck < 100:
		return 3 + h.rng.Int64N(8)
	default:
		return 0
	}
}

// happens reports whether something with that mean gap fell in this interval.
func (h *Host) happens(meanGap time.Duration) bool {
	return h.rng.Int64N(int64(meanGap)) < int64(h.interval)
}

// noisy returns a whole number that is within 50% of mean, and mean on average.
func noisy(rng *rand.Rand, mean float64) int64 {
	return int64(mean*(0.5+rng.Float64()) + rng.Float64())
}
