package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/rollcall-tsdb/rollcall/api/rollcallv1"
)

// stockConn is a connection as gRPC's own documentation makes one.
func (s *instance) stockConn() *grpc.ClientConn {
	conn := must(grpc.NewClient("passthrough:///"+s.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	stop := s.shutDown
	s.shutDown = func() { conn.Close(); stop() }
	s.t.Cleanup(func() { conn.Close() })
	return conn
}

func expectCode(t *testing.T, err error, code codes.Code, fragment string) {
	t.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), fragment) {
		t.Errorf("got %v, want %v with %q", err, code, fragment)
	}
}

func expectMessage(t *testing.T, got, want proto.Message) {
	t.Helper()
	if !proto.Equal(got, want) {
		t.Errorf("\n got %v\nwant %v", got, want)
	}
}

// pbSeries has one sample. Labels are names and values in turn, after the metric's name.
func pbSeries(at time.Time, value float64, name string, labels ...string) *pb.Series {
	s := &pb.Series{Labels: []*pb.Label{{Name: "__name__", Value: name}}, Samples: []*pb.Sample{{Timestamp: at.UnixMilli(), Value: value}}}
	for pair := range slices.Chunk(labels, 2) {
		s.Labels = append(s.Labels, &pb.Label{Name: pair[0], Value: pair[1]})
	}
	return s
}

func list(series ...*pb.Series) []*pb.Series { return series }

func TestAStockClientWritesAndQueries(t *testing.T) {
	s, ctx, when := start(t, ""), t.Context(), longAgo.Add(time.Minute)
	load := pbSeries(when, math.Inf(-1), "load", "host", "Zürich")
	load.Exemplars = []*pb.Exemplar{{Labels: []*pb.Label{{Name: "trace", Value: "abc"}}, Timestamp: when.UnixMilli(), Value: 7}}
	latency := &pb.Series{Labels: []*pb.Label{{Name: "__name__", Value: "latency"}}, Histograms: []*pb.Histogram{{
		Timestamp: when.UnixMilli(), Count: &pb.Histogram_CountFloat{CountFloat: 6}, Sum: 9, Schema: 1, ZeroThreshold: 0.5, ZeroCount: &pb.Histogram_ZeroCountFloat{ZeroCountFloat: 1},
		NegativeSpans: []*pb.BucketSpan{{Offset: 1, Length: 1}}, NegativeCounts: []float64{1},
		PositiveSpans: []*pb.BucketSpan{{Offset: 2, Length: 2}}, PositiveCounts: []float64{1, 3}, ResetHint: pb.ResetHint_RESET_HINT_GAUGE,
	}}}
	written := must(pb.NewWriteServiceClient(s.stockConn()).Write(ctx, &pb.WriteRequest{
		Series: list(load, latency), Events: list(pbSeries(when, 1, "clicks"), pbSeries(when, 1, "clicks")),
		Metadata: []*pb.Metadata{{Family: "load", Type: pb.MetricType_METRIC_TYPE_GAUGE, Help: "Load.", Unit: "ratio"}},
	}, grpc.UseCompressor("gzip")))
	expectMessage(t, written, &pb.WriteResponse{Samples: 3, Histograms: 1, Exemplars: 1})
	s.send(http.MethodGet, "/metrics", nil).expect(http.StatusOK, `rollcall_ingest_samples_total{protocol="grpc"} 4`, `rollcall_ingest_samples_total{protocol="events"} 0`)
	load.Exemplars = nil

	s.inEveryState(func() {
		queries := pb.NewQueryServiceClient(s.stockConn())
		for query, want := range map[string]*pb.QueryResponse{
			"load":    {ResultType: "vector", Series: list(load)},
			"latency": {ResultType: "vector", Series: list(latency)},
			"1 + 1":   {ResultType: "scalar", Series: list(&pb.Series{Samples: []*pb.Sample{{Timestamp: when.UnixMilli(), Value: 2}}})},
			`"text"`:  {ResultType: "string", Text: new("text")},
		} {
			expectMessage(t, must(queries.Query(ctx, &pb.QueryRequest{Query: query, Time: timestamppb.New(when)})), want)
		}
		end := longAgo.Add(time.Hour)
		got := must(queries.QueryRange(ctx, &pb.QueryRangeRequest{
			Query: "count_over_time(clicks[1h])", Start: timestamppb.New(longAgo), End: timestamppb.New(end), Step: durationpb.New(time.Hour),
		}))
		expectMessage(t, got, &pb.QueryResponse{ResultType: "matrix", Series: list(&pb.Series{Samples: []*pb.Sample{{Timestamp: end.UnixMilli(), Value: 2}}})})
		s.get("metadata").expectData(`{"load":[{"type":"gauge","unit":"ratio","help":"Load."}]}`)
		s.get("query_exemplars", "query", "load").expect(http.StatusOK, `"trace":"abc"`)
	})
}

func TestQueriesCarryTheirNotesAndTheirFailures(t *testing.T) {
	s, ctx := start(t, ""), t.Context()
	s.write(series(samples(longAgo, 1, 2), "__name__", "load", "n", "1"), series(samples(longAgo, 1, 2), "__name__", "load", "n", "2"))
	queries, when := pb.NewQueryServiceClient(s.stockConn()), timestamppb.New(longAgo.Add(time.Second))
	got := must(queries.Query(ctx, &pb.QueryRequest{Query: "rate(load[1m])", Time: when, Limit: 1}))
	if len(got.GetSeries()) != 1 || !strings.Contains(fmt.Sprint(got.GetWarnings()), "truncated") || !strings.Contains(fmt.Sprint(got.GetInfos()), "counter") {
		t.Errorf("got %v", got)
	}
	_, err := queries.Query(ctx, &pb.QueryRequest{Query: "rate("})
	expectCode(t, err, codes.InvalidArgument, "parse error")
	_, err = queries.Query(ctx, &pb.QueryRequest{Query: "load + on() load", Time: when})
	expectCode(t, err, codes.FailedPrecondition, "duplicate series")
	_, err = queries.Query(ctx, &pb.QueryRequest{Query: "1", Time: &timestamppb.Timestamp{Seconds: math.MaxInt64}})
	expectCode(t, err, codes.InvalidArgument, `"time"`)
	_, err = queries.QueryRange(ctx, &pb.QueryRangeRequest{Query: "1", Start: when})
	expectCode(t, err, codes.InvalidArgument, "required")
	_, err = queries.QueryRange(ctx, &pb.QueryRangeRequest{Query: "1", Start: when, End: timestamppb.Now(), Step: durationpb.New(time.Second)})
	expectCode(t, err, codes.InvalidArgument, "11,000")
	s.send(http.MethodGet, "/metrics", nil).expect(http.StatusOK, `rollcall_grpc_call_duration_seconds_count{code="OK",method="/rollcall.v1.QueryService/Query"} 1`)
}

func TestAnAnswerKeepsWithinAQuerysMemory(t *testing.T) {
	s := start(t, "query: {max_memory: 1MiB}")
	s.queryRange("vector(1)", grid{longAgo, time.Second, 5000}).expect(http.StatusOK)
	s.send(http.MethodGet, "/v1/query-range?query=vector(1)&start=0&end=5000&step=1", nil).expect(http.StatusUnprocessableEntity, "over 4096 points")
}

func TestEachMessageOfAStreamIsVisibleWhenItIsAnswered(t *testing.T) {
	s := start(t, "")
	stream := must(pb.NewWriteServiceClient(s.stockConn()).WriteStream(t.Context()))
	exchange := func(request *pb.WriteRequest) *pb.WriteResponse {
		if err := stream.Send(request); err != nil {
			t.Fatal(err)
		}
		return must(stream.Recv())
	}
	for i, key := range []string{"a", "b", "a", "", ""} {
		got := exchange(&pb.WriteRequest{Events: list(pbSeries(longAgo, 1, "clicks")), IdempotencyKey: key})
		expectMessage(t, got, &pb.WriteResponse{Samples: 1, Duplicates: []uint32{0, 0, 1, 0, 0}[i]})
		s.expectTable("count_over_time(clicks[1h])", hoursAfter(longAgo, 1), table{"{}": fmt.Sprint([]int{1, 2, 2, 3, 4}[i])})
	}
	got := exchange(&pb.WriteRequest{Series: list(pbSeries(time.Now().Add(48*time.Hour), 1, "early"), pbSeries(longAgo, 5, "good"))})
	if got.GetSamples() != 1 || got.GetRefused() != 1 || !strings.Contains(got.GetRefusals()[0], `"early"`) {
		t.Errorf("got %v", got)
	}
	expectMessage(t, exchange(&pb.WriteRequest{}), &pb.WriteResponse{})
	_ = stream.CloseSend()
	if _, err := stream.Recv(); err != io.EOF { //nolint:errorlint // as gRPC returns it
		t.Errorf("the stream ended with %v", err)
	}
}

func TestAStreamKnowsSeriesByTheNumbersItGaveThem(t *testing.T) {
	s := start(t, "query: {max_memory: 4MiB}")
	numbered := func(number uint32, series *pb.Series) *pb.Series {
		series.Number = number
		return series
	}
	bare := func(number uint32, after time.Duration, v float64) *pb.Series {
		return &pb.Series{Number: number, Samples: pbSeries(longAgo.Add(after), v, "").GetSamples()}
	}
	send := func(requests ...*pb.WriteRequest) error {
		stream := must(pb.NewWriteServiceClient(s.stockConn()).WriteStream(t.Context()))
		for _, request := range requests {
			_ = stream.Send(request) // Recv tells why
		}
		_ = stream.CloseSend()
		for {
			if _, err := stream.Recv(); err != nil {
				return err
			}
		}
	}
	err := send(
		&pb.WriteRequest{Series: list(numbered(1, pbSeries(longAgo.Add(time.Second), 1, "m", "i", "a")), numbered(2, pbSeries(longAgo.Add(time.Second), 10, "m", "i", "b")))},
		&pb.WriteRequest{Series: list(bare(2, time.Minute, 20), bare(1, time.Minute, 2), numbered(1, pbSeries(longAgo.Add(time.Second), 100, "m", "i", "c")))},
		&pb.WriteRequest{Series: list(bare(1, time.Minute, 200))},
	)
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	expectCode(t, send(&pb.WriteRequest{Series: list(bare(1, 0, 5))}), codes.InvalidArgument, "no series has been given the number 1")
	expectCode(t, send(&pb.WriteRequest{Series: list(numbered(2, pbSeries(longAgo, 1, "m")))}), codes.InvalidArgument, "the next in this stream is 1")
	s.expectTable("sum_over_time(m[1h])", hoursAfter(longAgo, 1), table{`{i="a"}`: "3", `{i="b"}`: "30", `{i="c"}`: "300"})

	// The same number is a plain series in one list, and events in the other.
	both := &pb.WriteRequest{Series: list(bare(1, time.Minute, 2)), Events: list(bare(1, time.Minute, 4), bare(1, time.Minute, 4))}
	if err := send(&pb.WriteRequest{Series: list(numbered(1, pbSeries(longAgo.Add(time.Second), 1, "both")))}, both, both); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	s.expectTable("sum_over_time(both[1h])", hoursAfter(longAgo, 1), table{"{}": "19"})

	large := func(n uint32) *pb.WriteRequest {
		request := new(pb.WriteRequest)
		for i := range n {
			request.Series = append(request.Series, numbered(i+1, pbSeries(longAgo, 1, "large", "text", strings.Repeat("x", 10_000))))
		}
		return request
	}
	expectCode(t, send(large(110)), codes.ResourceExhausted, "1 MiB of labels")
	if err := send(large(90), large(90)); !errors.Is(err, io.EOF) {
		t.Errorf("once the other stream has ended, and with numbers given again: %v", err)
	}
}

func TestAWriteFailsForARefusalUnlessItIsPartial(t *testing.T) {
	s, ctx := start(t, ""), t.Context()
	writes := pb.NewWriteServiceClient(s.stockConn())
	request := &pb.WriteRequest{Series: list(pbSeries(longAgo, 1, "bad", "a", "1", "a", "2"), pbSeries(longAgo, 5, "good"))}
	_, err := writes.Write(ctx, request)
	expectCode(t, err, codes.InvalidArgument, "refused 1 and stored 1")
	s.expectTable("good", at(longAgo), table{"good": "5"})
	request.Partial = true
	if got := must(writes.Write(ctx, request)); got.GetRefused() != 1 {
		t.Errorf("got %v", got)
	}
	stream := must(writes.WriteStream(metadata.AppendToOutgoingContext(ctx, "idempotency-key", "all")))
	_, err = stream.Recv()
	expectCode(t, err, codes.InvalidArgument, "each message")
}

func TestMessagesPastTheirLimitsAreRefused(t *testing.T) {
	skipIfShort(t)
	s, ctx := start(t, ""), t.Context()
	conn, huge := s.stockConn(), &pb.WriteRequest{IdempotencyKey: strings.Repeat("k", 32<<20)}
	for _, compression := range []string{"identity", "gzip"} {
		_, err := pb.NewWriteServiceClient(conn).Write(ctx, huge, grpc.UseCompressor(compression))
		expectCode(t, err, codes.ResourceExhausted, "32")
	}
	empty := &pb.RollupSeries{Rows: slices.Repeat([]*pb.RollupRow{{}}, 3<<20)}
	_, err := pb.NewRollupServiceClient(conn).MergeRollups(ctx, &pb.MergeRollupsRequest{Rollups: &pb.Rollups{Series: []*pb.RollupSeries{empty}}})
	expectCode(t, err, codes.ResourceExhausted, "values")
	s.send(http.MethodPost, "/v1/write", []byte(`{"series":[{}`+strings.Repeat(",{}", 2<<20)+"]}")).expect(http.StatusRequestEntityTooLarge, "values")
	s.send(http.MethodPost, "/v1/write/stream", []byte(`{"idempotencyKey":"`+huge.GetIdempotencyKey()+`"}`)).expect(http.StatusRequestEntityTooLarge, "32")

	var garbled pb.WriteRequest
	garbled.ProtoReflect().SetUnknown([]byte{1<<3 | 2, 1, 0xff})
	_, err = pb.NewWriteServiceClient(conn).Write(ctx, &garbled)
	expectCode(t, err, codes.InvalidArgument, "invalid protobuf")
}

func TestRollupsComeInDocumentsThatMergeAlone(t *testing.T) {
	skipIfShort(t)
	key, ctx := keySetting(t, "one secret for both stores"), t.Context()
	source, s := start(t, key+"rollups: [{match: visits, kind: event, unique: [user], exact: true, keep: []}]"), start(t, key)
	const hours, users = 12, 10_000
	for hour := range hours {
		source.write(crowd(hour, 0, users)...)
	}
	from, to := pb.NewRollupServiceClient(source.stockConn()), pb.NewRollupServiceClient(s.stockConn())
	stream, documents := must(from.StreamRollups(ctx, &pb.GetRollupsRequest{Match: []string{"visits"}})), 0
	for document, err := stream.Recv(); err != io.EOF; document, err = stream.Recv() { //nolint:errorlint // as gRPC returns it
		must(to.MergeRollups(ctx, &pb.MergeRollupsRequest{Rollups: must(document, err)}))
		documents++
	}
	if documents != 2 {
		t.Errorf("%d documents", documents)
	}
	s.expectTable(`count_over_time(visits[1h])`, hoursAfter(longAgo, hours), table{"{}": repeated("10000", hours)})
	s.expectTable(`unique_count(visits[1d], "user")`, at(longAgo.Add(24*time.Hour)), table{"{}": "10000"})

	request := &pb.GetRollupsRequest{Limit: 2}
	var overREST pb.Rollups
	if err := protojson.Unmarshal([]byte(source.exportRollups("limit", "2", "match", "visits").body), &overREST); err != nil || !overREST.GetTruncated() {
		t.Errorf("truncated is %v, %v", overREST.GetTruncated(), err)
	}
	if !proto.Equal(must(from.GetRollups(ctx, request)), &overREST) {
		t.Error("gRPC and REST give different documents")
	}
	for n := range 20 {
		source.write(series(scrapes(longAgo.Add(-4000*time.Hour), 4000*time.Hour, time.Hour, fixed(1)), "__name__", "load", "n", fmt.Sprint(n)))
	}
	_, err := from.GetRollups(ctx, &pb.GetRollupsRequest{}, grpc.MaxCallRecvMsgSize(32<<20))
	expectCode(t, err, codes.ResourceExhausted, "StreamRollups")
	source.send(http.MethodGet, "/v1/rollups/stream?limit=1&match[]=visits", nil).expect(http.StatusOK, `{"result":{"keyId":`, `"truncated":true}}`)
	source.send(http.MethodGet, "/v1/rollups/stream?resolution=week", nil).expect(http.StatusBadRequest, `"errorType":"bad_data"`, "resolution")
}

const restSeries = `{"labels":[{"name":"__name__","value":"load"}],"samples":[{"timestamp":%d,"value":%v}]}`

func TestRESTWritesAndQueries(t *testing.T) {
	s, ms := start(t, "rollups: [{match: visits, kind: event, unique: [user]}]"), longAgo.UnixMilli()
	post := func(path, body string, headers ...string) response {
		return s.send(http.MethodPost, path, []byte(body), append(headers, "Content-Type", "application/x-www-form-urlencoded")...) // as curl does
	}
	post("/v1/write", fmt.Sprintf(`{"series":[`+restSeries+`]}`, ms, 0)).
		expect(http.StatusOK, `{"samples":1,"histograms":0,"exemplars":0,"duplicates":0,"standby":0,"refused":0,"refusals":[]}`)
	answer := fmt.Sprintf(`"samples":[{"value":0,"timestamp":"%d"}]`, ms)
	s.send(http.MethodGet, "/v1/query?"+form("query", "load", "time", seconds(longAgo)), nil).expect(http.StatusOK, answer)
	s.send(http.MethodGet, "/v1/query-range?"+form("query", "load", "start", seconds(longAgo), "end", longAgo.Format(time.RFC3339), "step", "1d"), nil).expect(http.StatusOK, answer)
	post("/v1/query", fmt.Sprintf(`{"query":"load","time":%q}`, longAgo.Format(time.RFC3339))).expect(http.StatusOK, answer)
	for _, want := range []string{`"duplicates":0`, `"duplicates":1`} {
		post("/v1/write", fmt.Sprintf(`{"events":[`+restSeries+`]}`, ms, 1), "Idempotency-Key", "k").expect(http.StatusOK, want)
	}

	s.send(http.MethodGet, "/v1/query?query=1&when=5", nil).expect(http.StatusBadRequest, "when")
	s.send(http.MethodGet, "/v1/query?query=1&time=soon", nil).expect(http.StatusBadRequest, "time", "soon")
	s.send(http.MethodGet, "/v1/query?query=rate(", nil).expect(http.StatusBadRequest, `"errorType":"bad_data"`, "parse error")
	s.send(http.MethodGet, "/v1/write", nil).expect(http.StatusMethodNotAllowed)
	post("/v1/query", form("query", "load", "time", seconds(longAgo))).expect(http.StatusOK, answer)
	post("/v1/write?partial=ok", `{"series":[{"samples":[{}]}]}`).expect(http.StatusOK, `"refused":1`)
	if r := post("/v1/write", "visits,user=31337").expect(http.StatusBadRequest, "want {series: [Series]"); strings.Contains(r.body, "3133") {
		t.Errorf("a value that a rule may fold is in %s", r.body)
	}
	post("/v1/write", `{"seires":[]}`).expect(http.StatusBadRequest, "seires")
	for _, label := range []string{`{"name":"user","value":31337}`, `{"name":"user","value":["31337"]}`, `"31337"`, `{"name":"user","value":"\ud80031337"}`} {
		r := post("/v1/write", `{"events":[{"labels":[{"name":"__name__","value":"visits"},`+label+`]}]}`).expect(http.StatusBadRequest, "line 1")
		if strings.Contains(r.body, "3133") {
			t.Errorf("a value that a rule folds is in %s", r.body)
		}
	}
}

func TestARESTStreamIsAnsweredWhileItIsSent(t *testing.T) {
	s := start(t, "")
	body, sender := io.Pipe()
	defer sender.Close()
	send := func(value any) { fmt.Fprintf(sender, `{"series":[`+restSeries+"]}\n", longAgo.UnixMilli(), value) }
	go send(1)
	reply, err := s.client.Do(must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+s.Addr()+"/v1/write/stream", body)))
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	answers := bufio.NewScanner(reply.Body)
	expectLine := func(prefix string) {
		t.Helper()
		if answers.Scan(); !strings.HasPrefix(answers.Text(), prefix) {
			t.Fatalf("got %q, %v; want %s", answers.Text(), answers.Err(), prefix)
		}
	}
	expectLine(`{"result":{"samples":1,`)
	send(2)
	expectLine(`{"result":{"samples":1,`)
	s.expectTable("load", at(longAgo), table{"load": "2"})
	send(true)
	expectLine(`{"error":{"code":3,"message":"malformed request`)
}

func TestAnAbandonedStreamDoesNotHoldUpAStop(t *testing.T) {
	s := start(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	stream := must(pb.NewWriteServiceClient(s.stockConn()).WriteStream(ctx))
	_ = stream.Send(&pb.WriteRequest{Series: list(pbSeries(longAgo, 5, "good"))})
	must(stream.Recv())
	cancel()
	began := time.Now()
	if s.restart(); time.Since(began) >= drainTimeout {
		t.Errorf("the restart took %v", time.Since(began))
	}
	s.expectTable("good", at(longAgo), table{"good": "5"})
}
