package api

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/pieces"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// A point or label of an answer takes this much on its way to the client, as a message and as JSON.
const (
	bytesPerAnswerValue = 256
	maxAnswerValues     = 1_000_000
)

type queryService struct {
	rollcallv1.UnimplementedQueryServiceServer
	*API
}

func (a *API) serveQuery(s surfaces) {
	rollcallv1.RegisterQueryServiceServer(s.grpc(access.Read, nil), queryService{API: a})
	connect(s, rollcallv1.RegisterQueryServiceHandlerClient, rollcallv1.NewQueryServiceClient)
	s.rest(access.Read, getOrPost, "/v1/query")
	s.rest(access.Read, getOrPost, "/v1/query-range")
}

func (s queryService) Query(ctx context.Context, r *rollcallv1.QueryRequest) (*rollcallv1.QueryResponse, error) {
	var p params
	at := p.timestamp("time", r.GetTime(), time.Now().UnixMilli())
	if p.err != nil {
		return nil, p.err
	}
	return s.answer(ctx, promql.Request{Query: r.GetQuery(), Start: at, End: at, Lookback: r.GetLookback().AsDuration()}, int(r.GetLimit()))
}

func (s queryService) QueryRange(ctx context.Context, r *rollcallv1.QueryRangeRequest) (*rollcallv1.QueryResponse, error) {
	var p params
	if r.GetStart() == nil || r.GetEnd() == nil || r.GetStep() == nil {
		return nil, fmt.Errorf("%w request: start, end and step are required", errInvalid)
	}
	request := promql.Request{Query: r.GetQuery(), Step: r.GetStep().AsDuration().Milliseconds(), Lookback: r.GetLookback().AsDuration()}
	request.Start, request.End = p.period(r.GetStart(), r.GetEnd())
	if p.checkSteps(request); p.err != nil {
		return nil, p.err
	}
	return s.answer(ctx, request, int(r.GetLimit()))
}

func (s queryService) answer(ctx context.Context, request promql.Request, limit int) (*rollcallv1.QueryResponse, error) {
	result, err := s.run(ctx, request, limit)
	if err != nil {
		return nil, err
	}
	defer result.Release()
	value := result.Value
	reply := &rollcallv1.QueryResponse{ResultType: string(value.Type())}
	reply.Warnings, reply.Infos = result.Annotations.AsStrings(request.Query, maxAnnotations, maxAnnotations)
	if text, ok := value.(upstream.String); ok {
		reply.Text = &text.V
	}
	matrix, values := asMatrix(value), 0
	for _, series := range matrix {
		values += series.Metric.Len() + len(series.Floats)
		for _, p := range series.Histograms {
			values += 4 + (len(p.H.PositiveBuckets)+len(p.H.NegativeBuckets))/8
		}
	}
	if limit := min(maxAnswerValues, cmp.Or(s.readers.Load().maxMemory/bytesPerAnswerValue, maxAnswerValues)); int64(values) > limit {
		return nil, classified{answerTooLarge, fmt.Sprintf("the answer has over %d points and labels; ask for fewer, or use /api/v1/query_range, which streams", limit)}
	}
	for _, series := range matrix {
		reply.Series = append(reply.Series, seriesMessage(series))
	}
	return reply, nil
}

// asMatrix gives each series of a vector, and a scalar, its one point.
func asMatrix(value parser.Value) (matrix upstream.Matrix) {
	switch v := value.(type) {
	case upstream.Matrix:
		return v
	case upstream.Scalar:
		return upstream.Matrix{{Floats: []upstream.FPoint{{T: v.T, F: v.V}}}}
	case upstream.Vector:
		for _, sample := range v {
			series := upstream.Series{Metric: sample.Metric}
			if sample.H == nil {
				series.Floats = []upstream.FPoint{{T: sample.T, F: sample.F}}
			} else {
				series.Histograms = []upstream.HPoint{{T: sample.T, H: sample.H}}
			}
			matrix = append(matrix, series)
		}
	}
	return matrix
}

func seriesMessage(series upstream.Series) *rollcallv1.Series {
	message := &rollcallv1.Series{Samples: make([]*rollcallv1.Sample, len(series.Floats))}
	series.Metric.Range(func(l labels.Label) {
		message.Labels = append(message.Labels, &rollcallv1.Label{Name: l.Name, Value: l.Value})
	})
	samples := make([]rollcallv1.Sample, len(series.Floats))
	for i, p := range series.Floats {
		samples[i].Timestamp, samples[i].Value = p.T, p.F
		message.Samples[i] = &samples[i]
	}
	for _, p := range series.Histograms {
		h := pieces.EncodeHistogram(tsdb.Histogram{Float: p.H})
		h.Timestamp = p.T
		message.Histograms = append(message.Histograms, h)
	}
	return message
}
