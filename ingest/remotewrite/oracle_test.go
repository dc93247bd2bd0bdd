package remotewrite

import (
	"bytes"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/golang/snappy"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

// expectation is the floats that some requests should leave in the database,
// going by upstream's decoder.
type expectation struct {
	samples map[string]map[int64]string
	// partial is set by what the expectation leaves out: histograms, and times near a limit.
	partial bool
}

func (e *expectation) add(ls labels.Labels, start, t int64, v float64) {
	_, repeats := ls.HasDuplicateLabelNames()
	valid := !repeats && ls.Len() <= ingest.MaxLabels && ls.Get("__name__") != "" && ls.IsValid(model.UTF8Validation)
	ls.Range(func(l labels.Label) {
		valid = valid && len(l.Name) <= ingest.MaxNameBytes && len(l.Value) <= ingest.MaxValueBytes &&
			!slices.Contains([]string{"__rollcall__", "__where__", "__bucket__"}, l.Name)
	})
	if !valid || t < 0 || t > now+day {
		e.partial = e.partial || (t > 0 && t < now+2*day && valid)
		return
	}
	e.partial = e.partial || start < 0 || start > now
	name := ls.WithoutEmpty().String()
	if e.samples[name] == nil {
		e.samples[name] = map[int64]string{}
	}
	e.samples[name][t] = ingesttest.Float(start, t, v)
}

func (e *expectation) addV1(message []byte) error {
	var request prompb.WriteRequest
	if err := request.Unmarshal(message); err != nil {
		return err
	}
	for _, ts := range request.Timeseries {
		e.partial = e.partial || len(ts.Histograms) > 0
		for _, s := range ts.Samples {
			e.add(ts.ToLabels(&labels.ScratchBuilder{}, nil), 0, s.Timestamp, s.Value)
		}
	}
	return nil
}

func (e *expectation) addV2(message []byte) error {
	var request writev2.Request
	if err := request.Unmarshal(message); err != nil {
		return err
	}
	for _, ts := range request.Timeseries {
		e.partial = e.partial || len(ts.Histograms) > 0
		if ls, err := ts.ToLabels(&labels.ScratchBuilder{}, request.Symbols); err == nil {
			for _, s := range ts.Samples {
				e.add(ls, s.StartTimestamp, s.Timestamp, s.Value)
			}
		}
	}
	return nil
}

func (e *expectation) lines() (lines []string) {
	for name, samples := range e.samples {
		for _, t := range slices.Sorted(maps.Keys(samples)) {
			name += " " + samples[t]
		}
		lines = append(lines, name)
	}
	return lines
}

func randomSeries(rng *rand.Rand) series {
	texts := []string{"", "a", "b", "ab", "é.x y", "\xff", strings.Repeat("l", 130), strings.Repeat("v", ingest.MaxValueBytes)}
	s := series{labels: []string{"__name__", texts[rng.IntN(4)]}}
	for range rng.IntN(3) {
		s.labels = append(s.labels, texts[1+rng.IntN(6)], texts[rng.IntN(len(texts))])
	}
	for range rng.IntN(12) {
		t := []int64{now - rng.Int64N(day)>>rng.IntN(28), now, -now, 1 << 42}[rng.IntN(4)]
		v := []float64{0, 1, math.Float64frombits(rng.Uint64())}[rng.IntN(3)]
		s.samples = append(s.samples, writev2.Sample{Timestamp: t, Value: v, StartTimestamp: t / 2 * rng.Int64N(2)})
	}
	return s
}

// shuffleFields reorders the fields of a request and of its series, as another
// encoder might, and adds unknown ones. Symbols keep their order, which is their meaning.
func shuffleFields(rng *rand.Rand, message []byte, seriesField protowire.Number) []byte {
	var moved, symbols [][]byte
	for len(message) > 0 {
		number, _, size := protowire.ConsumeField(message)
		field := message[:size]
		message = message[size:]
		if number == seriesField {
			payload, _ := protowire.ConsumeBytes(field[1:])
			field = protowire.AppendBytes([]byte{field[0]}, shuffleFields(rng, payload, 0))
		}
		if number == fieldSymbols && seriesField != 0 {
			symbols = append(symbols, field)
		} else {
			moved = append(moved, field)
		}
	}
	moved = append(moved, []byte{6 << 3, 1}, []byte{9<<3 | 5, 1, 2, 3, 4})
	rng.Shuffle(len(moved), func(a, b int) { moved[a], moved[b] = moved[b], moved[a] })
	return slices.Concat(append(moved, symbols...)...)
}

func TestStoresWhatUpstreamDecodes(t *testing.T) {
	inBothVersions(t, func(t *testing.T, c *client) {
		rng, want := ingesttest.Rand(t), expectation{samples: map[string]map[int64]string{}}
		for range 30 {
			all := make([]series, rng.IntN(300))
			for i := range all {
				all[i] = randomSeries(rng)
			}
			message := c.encode(all...)
			if rng.IntN(2) == 0 {
				message = shuffleFields(rng, message, map[string]protowire.Number{v1.name: fieldSeriesV1, v2.name: fieldSeriesV2}[c.name])
			}
			if err := c.oracle(&want, message); err != nil {
				t.Fatal(err)
			}
			c.query = "?partial=ok"
			c.sendMessage(message).want(204)
		}
		c.Want(want.lines()...)
	})
}

// The same few texts in every order, among enough symbols for references of one to three bytes.
func TestSeriesThatShareTheirSymbolsStayApart(t *testing.T) {
	inBothVersions(t, func(t *testing.T, c *client) {
		rng, want := ingesttest.Rand(t), expectation{samples: map[string]map[int64]string{}}
		var all []series
		for i := range 17_000 {
			all = append(all, one(0, float64(i), "__name__", "m", "n", strconv.Itoa(i)))
		}
		for i := range 500 {
			texts := []string{"a", "b", "c", "d", "e", "f"}
			rng.Shuffle(len(texts), func(a, b int) { texts[a], texts[b] = texts[b], texts[a] })
			all = append(all, one(0, float64(i), append(texts[:2*rng.IntN(4)], "__name__", "m")...))
		}
		for round := range int64(2) { // The series are known the second time, under other references.
			rng.Shuffle(len(all), func(a, b int) { all[a], all[b] = all[b], all[a] })
			for _, s := range all {
				s.samples[0].Timestamp = now + round
			}
			message := c.encode(all...)
			if err := c.oracle(&want, message); err != nil {
				t.Fatal(err)
			}
			c.sendMessage(message).want(204)
		}
		c.Want(want.lines()...)
	})
}

func fuzzAgainstUpstream(f *testing.F, p protocol) {
	rich := one(now, 1, "__name__", "m", "a", "b")
	rich.exemplars = []exemplarOf{{[]string{"trace", "1"}, now, 1}}
	f.Add(p.encode(rich, one(now, 0, "__name__", "m"), one(5, -1, "b", "", "__name__", "n")))
	f.Add(p.encode(series{labels: rich.labels, histograms: []writev2.Histogram{writev2.FromIntHistogram(1, 2, buckets(9))}}))
	f.Fuzz(func(t *testing.T, message []byte) {
		c := newClient(t, p, ingesttest.Open(t))
		c.query = "?partial=ok"
		want := expectation{samples: map[string]map[int64]string{}}
		upstreamErr := p.oracle(&want, message)
		for range 2 { // The series are known the second time.
			switch got := c.sendMessage(message); {
			case got.Code != 204:
				// Protobuf's own library is stricter than upstream about varints and groups.
				got.want(400, "malformed request")
				c.Want()
			case upstreamErr == nil && !want.partial:
				c.Want(want.lines()...)
			default:
				c.Dump()
			}
		}
	})
}

func FuzzV1(f *testing.F) { fuzzAgainstUpstream(f, v1) }
func FuzzV2(f *testing.F) { fuzzAgainstUpstream(f, v2) }

func FuzzUsualSample(f *testing.F) {
	f.Add(protowire.AppendBytes([]byte{sampleTag}, marshal(&prompb.Sample{Timestamp: now, Value: 1})))
	f.Add(protowire.AppendBytes([]byte{sampleTag}, marshal(&prompb.Sample{Timestamp: 1<<42 - 1})))
	f.Add(marshal(&prompb.TimeSeries{Samples: slices.Repeat([]prompb.Sample{{Timestamp: now}, {Timestamp: now + 1, Value: 2}}, runLength)}))
	for bit := 35; bit < 42; bit++ {
		f.Add(protowire.AppendBytes([]byte{sampleTag}, marshal(&prompb.Sample{Timestamp: 1 << bit})))
	}
	f.Fuzz(func(t *testing.T, field []byte) {
		var times [runLength]int64
		var values [runLength]float64
		n, size := usualSamples(field, &times, &values)
		var want prompb.TimeSeries
		if err := want.Unmarshal(field[:size]); err != nil || len(want.Samples) != n {
			t.Fatalf("got %d samples, want %v (%v)", n, want.Samples, err)
		}
		for i, s := range want.Samples {
			if ingesttest.Float(0, times[i], values[i]) != ingesttest.Float(0, s.Timestamp, s.Value) {
				t.Fatalf("got %v at %d, want %v", values[i], times[i], s)
			}
		}
	})
}

func FuzzInflate(f *testing.F) {
	f.Add(snappy.Encode(nil, make([]byte, 100_000)))
	f.Add(compressZstd([]byte("samples"), true))
	f.Fuzz(func(t *testing.T, body []byte) {
		got, err := inflate(t.Context(), nil, body)
		if len(got) > ingest.MaxBodyBytes && err == nil {
			t.Fatalf("inflated to %d bytes", len(got))
		}
		if size, _ := snappy.DecodedLen(body); size <= 1<<20 {
			if want, wantErr := snappy.Decode(nil, body); wantErr == nil && (err != nil || !bytes.Equal(got, want)) {
				t.Fatalf("a snappy block was not inflated: %v", err)
			}
		}
	})
}
