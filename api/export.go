package api

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const (
	// maxExports run at once, since each holds a list of its series. Others wait.
	maxExports = 4
	// streamedBytes is the size from which a message of a long stream is sent.
	streamedBytes = 256 << 10
	// metricsNamed is how many metrics a survey names for each thing that is left out.
	metricsNamed = 6
)

func (a *API) serveExport(s surfaces) {
	rollcallv1.RegisterExportServiceServer(s.grpc(access.Read, nil), exportService{API: a, slots: make(chan struct{}, maxExports)})
}

type exportService struct {
	rollcallv1.UnimplementedExportServiceServer
	*API
	slots chan struct{}
}

func (s exportService) Export(r *rollcallv1.ExportRequest, stream rollcallv1.ExportService_ExportServer) error {
	q, err := s.exportQuery(r)
	if err != nil {
		return err
	}
	ctx := stream.Context()
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	out := exportStream{stream: stream, next: new(rollcallv1.ExportResponse)}
	var steps int64
	begin := func(survey view.Survey) error {
		steps = survey.Steps
		return s.begin(ctx, &out, q, survey)
	}
	if err := s.opts.Store.Export(ctx, q, begin, out.addPiece); err != nil {
		return err
	}
	out.next.Done = steps
	return out.send()
}

// begin sends what comes before the pieces.
func (s exportService) begin(ctx context.Context, out *exportStream, q view.ExportQuery, survey view.Survey) (err error) {
	var known map[string][]metadata.Metadata
	if q.Content == view.Everything {
		if known, err = s.opts.Store.Metadata(ctx); err != nil {
			return err
		}
	}
	out.next.Survey = s.describe(survey)
	if err := out.send(); err != nil {
		return err
	}
	for _, m := range exportedMetadata(known, q.Selectors, survey.Metrics) {
		out.next.Metadata = append(out.next.Metadata, m)
		if err := out.added(m); err != nil {
			return err
		}
	}
	return nil
}

// An exportStream gathers small things into one message.
type exportStream struct {
	stream rollcallv1.ExportService_ExportServer
	next   *rollcallv1.ExportResponse
	size   int
}

func (s *exportStream) addPiece(m *rollcallv1.ExportPiece, done int64) error {
	s.next.Pieces, s.next.Done = append(s.next.Pieces, m), done
	return s.added(m)
}

func (s *exportStream) added(m proto.Message) error {
	if s.size += proto.Size(m); s.size < streamedBytes {
		return nil
	}
	return s.send()
}

func (s *exportStream) send() error {
	m := s.next
	s.next, s.size = new(rollcallv1.ExportResponse), 0
	return s.stream.Send(m)
}

var exportContents = map[rollcallv1.ExportContent]view.Content{
	rollcallv1.ExportContent_EXPORT_CONTENT_UNSPECIFIED: view.Everything,
	rollcallv1.ExportContent_EXPORT_CONTENT_RAW_SAMPLES: view.RawSamples,
	rollcallv1.ExportContent_EXPORT_CONTENT_FINE_ROWS:   view.FineRows,
	rollcallv1.ExportContent_EXPORT_CONTENT_HOURLY_ROWS: view.HourlyRows,
	rollcallv1.ExportContent_EXPORT_CONTENT_DAILY_ROWS:  view.DailyRows,
}

func (s exportService) exportQuery(r *rollcallv1.ExportRequest) (q view.ExportQuery, err error) {
	content, known := exportContents[r.Content]
	// The row of a sample at the first moment of 1970 starts before that.
	q = view.ExportQuery{Start: -downsample.Day, End: downsample.Forever, Content: content, OrderBy: r.OrderBy}
	if r.Start != nil {
		q.Start, err = r.Start.AsTime().UnixMilli(), r.Start.CheckValid()
	}
	if r.End != nil {
		q.End, err = r.End.AsTime().UnixMilli(), cmp.Or(err, r.End.CheckValid())
	}
	switch {
	case err != nil || q.End <= q.Start:
		return q, invalidParameter("end", cmp.Or(err, errors.New("it is not after the start")))
	case !known:
		return q, invalidParameter("content", errors.New("it is unknown"))
	case len(r.Match) == 0:
		return q, invalidParameter("match", errors.New("give a selector"))
	}
	if q.Selectors, err = s.engine().ParseSelectors(r.Match); err != nil {
		return q, invalidParameter("match", err)
	}
	return q, nil
}

func (s exportService) describe(survey view.Survey) *rollcallv1.ExportSurvey {
	sorted := func(set map[string]bool) []string { return slices.Sorted(maps.Keys(set)) }
	firstFew := func(set map[string]bool) []string { return sorted(set)[:min(len(set), metricsNamed)] }
	return &rollcallv1.ExportSurvey{
		KeyId: s.opts.DB.SketchKey().ID(), Steps: survey.Steps, Labels: sorted(survey.Labels), Sketched: sorted(survey.Sketched),
		Omitted: firstFew(survey.Omitted), Expired: firstFew(survey.Expired), ExpiredThrough: survey.ExpiredThrough, Warnings: sorted(survey.Warnings),
	}
}

// familySuffixes are what the name of a series may have beyond that of its family.
var familySuffixes = []string{"", "_total", "_bucket", "_sum", "_count", "_gsum", "_gcount", "_created", "_info"}

// exportedMetadata returns the descriptions of the families that have an exported metric, or whose name alone is selected.
func exportedMetadata(known map[string][]metadata.Metadata, selectors [][]*labels.Matcher, metrics map[string]bool) (all []*rollcallv1.ExportMetadata) {
	exported := map[string]bool{}
	for metric := range metrics {
		for _, suffix := range familySuffixes {
			exported[strings.TrimSuffix(metric, suffix)] = true
		}
	}
	for _, family := range slices.Sorted(maps.Keys(known)) {
		selects := func(matchers []*labels.Matcher) bool {
			return !slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return m.Name != model.MetricNameLabel || !m.Matches(family) })
		}
		if !exported[family] && !slices.ContainsFunc(selectors, selects) {
			continue
		}
		for _, m := range slices.Backward(known[family]) {
			all = append(all, &rollcallv1.ExportMetadata{Family: family, Type: string(m.Type), Help: m.Help, Unit: m.Unit})
		}
	}
	return all
}
