package fleet

import (
	"fmt"
	"math/rand/v2"
)

var handlerPaths = [...]string{"/api/orders", "/api/users", "/api/search", "/api/cart", "/login"}

// buckets gives a latency bucket's share of the requests and their mean seconds.
var buckets = [...]struct {
	le             string
	share, latency float64
}{
	{"0.005", 0.08, 0.003}, {"0.01", 0.17, 0.008}, {"0.025", 0.3, 0.017}, {"0.05", 0.22, 0.036},
	{"0.1", 0.13, 0.07}, {"0.25", 0.065, 0.16}, {"0.5", 0.022, 0.35}, {"1.0", 0.009, 0.7},
	{"2.5", 0.003, 1.5}, {"+Inf", 0.001, 4},
}

// codes gives each status's share of the requests. The first gets the rest.
var codes = [...]struct {
	code  string
	share float64
}{{"200", 0}, {"404", 0.03}, {"500", 0.005}, {"503", 0.001}}

// tally is what a handler has counted since its service started.
type tally struct {
	byBucket [len(buckets)]int64
	byCode   [len(codes)]int64
	seconds  float64
}

// service is a web service with a latency histogram and request counters for
// each handler.
type service struct {
	rates   [len(handlerPaths)]float64
	tallies [len(handlerPaths)]tally
}

// register declares the series in the order in which advance gives values.
func (s *service) register(h *Host, number int) {
	pod := fmt.Sprintf("shop-%08x-%04d", h.rng.Uint32(), number)
	for i, path := range handlerPaths {
		add := func(name string, pairs ...string) {
			h.add(name, append(pairs, "job", "shop", "region", "", "pod", pod, "handler", path)...)
		}
		for _, b := range buckets {
			add("http_request_duration_seconds_bucket", "le", b.le)
		}
		add("http_request_duration_seconds_count")
		add("http_request_duration_seconds_sum")
		for _, c := range codes {
			add("http_requests_total", "code", c.code)
		}
		s.rates[i] = (5 + 60*h.rng.Float64()) / float64(1+i*i)
	}
	s.advance(nil, h.rng, meanServiceUptime.Seconds()*h.rng.Float64())
}

func (s *service) reset() { clear(s.tallies[:]) }

func (s *service) advance(dst []float64, rng *rand.Rand, seconds float64) []float64 {
	for i, rate := range s.rates {
		t := &s.tallies[i]
		t.serve(rng, rate*seconds)
		var count int64
		for _, n := range t.byBucket {
			count += n
			dst = append(dst, float64(count))
		}
		dst = append(dst, float64(count), t.seconds)
		for _, n := range t.byCode {
			dst = append(dst, float64(n))
		}
	}
	return dst
}

// serve counts about the expected number of requests, by latency and by status.
func (t *tally) serve(rng *rand.Rand, expected float64) {
	var served int64
	for i, b := range buckets {
		n := noisy(rng, expected*b.share)
		t.byBucket[i] += n
		t.seconds += float64(n) * b.latency * (0.9 + 0.2*rng.Float64())
		served += n
	}
	for i := 1; i < len(codes); i++ {
		n := min(served, noisy(rng, float64(served)*codes[i].share))
		t.byCode[i] += n
		served -= n
	}
	t.byCode[0] += served
}
