package remotewrite

import (
	"errors"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// asMessage spells a series with the generated types.
func asMessage(s series) *rollcallv1.Series {
	pairs := func(texts []string) (ls []*rollcallv1.Label) {
		for pair := range slices.Chunk(texts, 2) {
			ls = append(ls, &rollcallv1.Label{Name: pair[0], Value: pair[1]})
		}
		return ls
	}
	message := &rollcallv1.Series{Labels: pairs(s.labels)}
	for _, sample := range s.samples {
		message.Samples = append(message.Samples, &rollcallv1.Sample{Timestamp: sample.Timestamp, Value: sample.Value})
		if sample.StartTimestamp != 0 {
			message.Samples[len(message.Samples)-1].StartTimestamp = new(sample.StartTimestamp)
		}
	}
	for _, e := range s.exemplars {
		message.Exemplars = append(message.Exemplars, &rollcallv1.Exemplar{Labels: pairs(e.labels), Timestamp: e.t, Value: e.v})
	}
	return message
}

// addMessage goes by the generated decoder.
func (e *expectation) addMessage(message []byte) error {
	var request rollcallv1.WriteRequest
	if err := proto.Unmarshal(message, &request); err != nil {
		return err
	}
	e.partial = e.partial || len(request.GetEvents()) > 0
	numbered := map[uint32][]*rollcallv1.Label{}
	for _, s := range request.GetSeries() {
		if len(s.GetLabels()) == 0 {
			s.Labels = numbered[s.GetNumber()]
		} else if s.GetNumber() != 0 {
			numbered[s.GetNumber()] = s.GetLabels()
		}
		e.partial = e.partial || len(s.GetHistograms()) > 0
		var ls labels.ScratchBuilder
		for _, l := range s.GetLabels() {
			ls.Add(l.GetName(), l.GetValue())
		}
		ls.Sort()
		for _, sample := range s.GetSamples() {
			e.add(ls.Labels(), sample.GetStartTimestamp(), sample.GetTimestamp(), sample.GetValue())
		}
	}
	return nil
}

func TestMessagesStoreWhatTheGeneratedCodeDecodes(t *testing.T) {
	store, rng, want := ingesttest.Open(t), ingesttest.Rand(t), expectation{samples: map[string]map[int64]string{}}
	writer := NewMessageWriter(store.Ingester)
	for range 30 {
		var request rollcallv1.WriteRequest
		for range rng.IntN(300) {
			if s := randomSeries(rng); !slices.Contains(s.labels, "\xff") { // which the generated code cannot send
				request.Series = append(request.Series, asMessage(s))
			}
		}
		message := must(proto.Marshal(&request))
		if err := want.addMessage(message); err != nil {
			t.Fatal(err)
		}
		if _, _, err := writer.Write(message, "", newNumbers()); err != nil {
			t.Fatal(err)
		}
	}
	store.Want(want.lines()...)
}

// Histograms are decoded by upstream's code, which skips fields that it does not know.
func TestTheHistogramMessageHasUpstreamsFields(t *testing.T) {
	common := rollcallv1.Histogram{
		Sum: 3, Schema: -4, ZeroThreshold: 5, ResetHint: rollcallv1.ResetHint_RESET_HINT_GAUGE, Timestamp: 15, StartTimestamp: new(int64(17)),
		NegativeSpans: []*rollcallv1.BucketSpan{{Offset: -8, Length: 1}}, NegativeDeltas: []int64{-9}, NegativeCounts: []float64{10},
		PositiveSpans: []*rollcallv1.BucketSpan{{Offset: 11, Length: 2}}, PositiveDeltas: []int64{12}, PositiveCounts: []float64{13}, CustomValues: []float64{16},
	}
	want := writev2.Histogram{
		Sum: 3, Schema: -4, ZeroThreshold: 5, ResetHint: writev2.Histogram_RESET_HINT_GAUGE, Timestamp: 15, StartTimestamp: 17,
		NegativeSpans: []writev2.BucketSpan{{Offset: -8, Length: 1}}, NegativeDeltas: []int64{-9}, NegativeCounts: []float64{10},
		PositiveSpans: []writev2.BucketSpan{{Offset: 11, Length: 2}}, PositiveDeltas: []int64{12}, PositiveCounts: []float64{13}, CustomValues: []float64{16},
	}
	check := func() {
		var got writev2.Histogram
		if err := got.Unmarshal(must(proto.Marshal(&common))); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	common.Count, common.ZeroCount = &rollcallv1.Histogram_CountInt{CountInt: 1}, &rollcallv1.Histogram_ZeroCountInt{ZeroCountInt: 6}
	want.Count, want.ZeroCount = &writev2.Histogram_CountInt{CountInt: 1}, &writev2.Histogram_ZeroCountInt{ZeroCountInt: 6}
	check()
	common.Count, common.ZeroCount = &rollcallv1.Histogram_CountFloat{CountFloat: 2}, &rollcallv1.Histogram_ZeroCountFloat{ZeroCountFloat: 7}
	want.Count, want.ZeroCount = &writev2.Histogram_CountFloat{CountFloat: 2}, &writev2.Histogram_ZeroCountFloat{ZeroCountFloat: 7}
	check()
}

func TestAMessageWithMalformedEventsStoresNoSeries(t *testing.T) {
	store := ingesttest.Open(t)
	writer := NewMessageWriter(store.Ingester)
	message := must(proto.Marshal(&rollcallv1.WriteRequest{Series: []*rollcallv1.Series{asMessage(one(now, 1, "__name__", "m"))}}))
	if _, _, err := writer.Write(append(message, fieldEvents<<3|2, 1, 0xff), "", newNumbers()); !errors.Is(err, ingest.ErrMalformed) {
		t.Errorf("got %v", err)
	}
	if _, _, err := writer.Write(nil, "", newNumbers()); err != nil {
		t.Error(err)
	}
	store.Want()
}

func TestKnownSeriesOfAMessageDoNotAllocate(t *testing.T) {
	message, writer := encodeV1(scrape(0, 500, 2)...), NewMessageWriter(ingesttest.Open(t).Ingester)
	if _, _, err := writer.Write(message, "", newNumbers()); err != nil {
		t.Fatal(err)
	}
	if n := testing.AllocsPerRun(20, func() { _ = writer.series.decode(message); writer.series.writer.Reset() }); n != 0 {
		t.Errorf("%v allocations a message", n)
	}
}

func FuzzMessage(f *testing.F) {
	rich := one(now, 1, "__name__", "m", "a", "b")
	rich.exemplars, rich.samples[0].StartTimestamp = []exemplarOf{{[]string{"trace", "1"}, now, 1}}, 5
	list := []*rollcallv1.Series{asMessage(rich), asMessage(one(5, -1, "b", "", "__name__", "n"))}
	f.Add(must(proto.Marshal(&rollcallv1.WriteRequest{Series: list, Partial: true, Metadata: []*rollcallv1.Metadata{{Family: "m", Help: "h"}}})))
	f.Add(must(proto.Marshal(&rollcallv1.WriteRequest{Events: list, IdempotencyKey: "k"})))
	named, renamed, again := asMessage(rich), asMessage(one(5, 2, "__name__", "o")), asMessage(one(now+1, 3))
	named.Number, renamed.Number, again.Number = 1, 1, 1
	f.Add(must(proto.Marshal(&rollcallv1.WriteRequest{Series: []*rollcallv1.Series{named, again, renamed, again}})))
	f.Fuzz(func(t *testing.T, message []byte) {
		store, want := ingesttest.Open(t), expectation{samples: map[string]map[int64]string{}}
		writer, oracleErr := NewMessageWriter(store.Ingester), want.addMessage(message)
		for range 2 { // The series are known the second time.
			switch _, _, err := writer.Write(message, "", newNumbers()); {
			case errors.Is(err, ingest.ErrMalformed):
				store.Want()
			case err != nil:
				t.Fatal(err)
			case oracleErr == nil && !want.partial:
				store.Want(want.lines()...)
			default:
				store.Dump()
			}
		}
	})
}

func newNumbers() *Numbers { return &Numbers{Held: new(atomic.Int64), Limit: 1 << 20} }
