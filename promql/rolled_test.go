package promql

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"
)

const midnight = 19000 * day

// scrape adds a sample at every interval of (from, to], whose value is the seconds since from.
func (s *store) scrape(from, to, interval int64, ls ...string) {
	for t := from + interval; t <= to; t += interval {
		s.must(s.add(labels.FromStrings(ls...), 0, t, seconds(t-from), nil, nil))
	}
	s.commit()
}

// floats returns all of an answer's floats, and its notices.
func (s *store) floats(query string, start, end, step int64) (values []float64, noticed string) {
	s.Helper()
	result, err := s.pair().Query(s.Context(), Request{Query: query, Start: start, End: end, Step: step})
	s.must(err)
	for _, series := range result.Value.(upstream.Matrix) {
		for _, p := range series.Floats {
			values = append(values, p.F)
		}
	}
	return values, strings.Join(notices(query, result.Annotations), "\n")
}

func TestChurnInflatesNothingOnceRolled(t *testing.T) {
	s := newStore(t)
	for pod := range int64(6) {
		from := midnight + 10*minute + pod*hour
		s.scrape(from, from+hour, 15*second, "__name__", "work_total", "pod", fmt.Sprint(pod))
	}
	s.expire(midnight + day)
	for query, most := range map[string]float64{
		"sum(rate(work_total[5m]))":            1.02,
		"sum(increase(work_total[5m]))":        306,
		"sum(increase(work_total[1d]))":        6 * 3672,
		"sum(count_over_time(work_total[7d]))": 6 * 240,
	} {
		values, _ := s.floats(query, midnight, midnight+8*hour, 5*minute)
		if got := slices.Max(values); got > most || got < most*0.95 {
			t.Errorf("%s reaches %v, want nearly %v", query, got, most)
		}
	}
	var total float64
	counts, _ := s.floats("count_over_time(work_total[5m])", midnight, midnight+10*hour, 5*minute)
	for _, count := range counts {
		total += count
	}
	if math.Abs(total-6*240) > 1e-6 {
		t.Errorf("windows that tile the range count %v samples, want %v", total, 6*240)
	}
}

func TestRolledSeriesKeepTheirTimesAndRates(t *testing.T) {
	s := newStore(t)
	s.scrape(midnight-minute, midnight+5*hour, hour, "__name__", "slow_total")
	s.expire(midnight + day)
	for query, want := range map[string]float64{"time() - timestamp(slow_total)": 60, "irate(slow_total[3h])": 1} {
		if got, _ := s.floats(query, midnight+2*hour, midnight+4*hour, hour); !slices.Equal(got, []float64{want, want, want}) {
			t.Errorf("%s is %v, want %v", query, got, want)
		}
	}
}

func TestAHistogramDoesNotHideRolledFloats(t *testing.T) {
	s := newStore(t)
	s.must(s.add(labels.FromStrings("__name__", "latency", "type", "histogram"), 0, midnight+minute, 0, histogramOf([4]int64{1}), nil))
	s.scrape(midnight, midnight+hour, minute, "__name__", "latency", "type", "float")
	s.expire(midnight + day)
	got, noticed := s.floats("max_over_time(latency[1h])", midnight+hour, midnight+hour, hour)
	if !slices.Equal(got, []float64{3600}) || !strings.Contains(noticed, "left out") {
		t.Errorf("got %v with %q, want the float's maximum and a warning about the histogram", got, noticed)
	}
}

func TestAbsentShowsNoReservedMatcher(t *testing.T) {
	result, err := newStore(t).pair().Query(t.Context(), Request{Query: `absent(x{a="b",__bucket__="1",__where__="c<3"})`})
	if err != nil || result.Value.String() != `{a="b"} => 1 @[0]` {
		t.Errorf("got %v, %v", result, err)
	}
}

// endsWhenAsked is a context that ends the nth time that it is asked whether it has.
type endsWhenAsked struct {
	context.Context
	n int
}

func (c *endsWhenAsked) Err() error {
	if c.n--; c.n < 0 {
		return context.Canceled
	}
	return nil
}

func TestOneLongSeriesStopsWithItsQuery(t *testing.T) {
	s := newStore(t)
	s.scrape(midnight, midnight+2*hour, second, "__name__", "x")
	request := Request{Query: "stddev_over_time(x[1h])", Start: midnight, End: midnight + 2*hour, Step: second}
	if _, err := NewEngine(s.DB, Options{}).run(&endsWhenAsked{context.Background(), 3}, request); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the query stopped within its one series", err)
	}
}
