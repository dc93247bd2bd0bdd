package api

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/pieces"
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
	var snapshot *view.Snapshot
	var export *view.Export
	if err := s.opts.DB.Retry(func() (err error) {
		if snapshot, err = s.opts.DB.Snapshot(); err != nil {
			return err
		}
		if export, err = snapshot.Export(q); err != nil {
			return errors.Join(err, snapshot.Close())
		}
		return nil
	}); err != nil {
		return err
	}
	defer snapshot.Close()
	if err := stream.Send(&rollcallv1.ExportResponse{Survey: s.survey(export)}); err != nil {
		return err
	}
	out := exportStream{stream: stream, export: export, next: new(rollcallv1.ExportResponse)}
	for _, m := range s.metadataOf(export) {
		out.next.Metadata = append(out.next.Metadata, m)
		if err := out.added(m); err != nil {
			return err
		}
	}
	if err := export.Each(ctx, out.addPiece); err != nil {
		return err
	}
	return out.send()
}

// An exportStream gathers small things into one message.
type exportStream struct {
	stream rollcallv1.ExportService_ExportServer
	export *view.Export
	next   *rollcallv1.ExportResponse
	size   int
}

func (s *exportStream) addPiece(p *view.Piece) error {
	m := pieces.Encode(p)
	s.next.Pieces = append(s.next.Pieces, m)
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
	m.Done, s.next, s.size = s.export.Done, new(rollcallv1.ExportResponse), 0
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

func (s exportService) survey(e *view.Export) *rollcallv1.ExportSurvey {
	survey := &rollcallv1.ExportSurvey{KeyId: s.opts.DB.SketchKey().ID(), Steps: e.Steps}
	name := func(metrics *[]string, series *view.ExportedSeries) {
		if metric := series.Labels.Get(model.MetricNameLabel); len(*metrics) < metricsNamed && !slices.Contains(*metrics, metric) {
			*metrics = append(*metrics, metric)
			slices.Sort(*metrics)
		}
	}
	for i := range e.Omitted {
		name(&survey.Omitted, &e.Omitted[i])
	}
	names, sketched := map[string]bool{}, map[string]bool{}
	for i := range e.Series {
		series := &e.Series[i]
		series.Labels.Range(func(l labels.Label) { names[l.Name] = true })
		if series.Fold != nil {
			for _, label := range series.Fold.Unique {
				sketched[label] = true
			}
		}
		if series.ExpiredThrough != downsample.Never && (e.Content == view.RawSamples || e.Content == view.FineRows) {
			name(&survey.Expired, series)
			survey.ExpiredThrough = max(survey.ExpiredThrough, series.ExpiredThrough)
		}
	}
	survey.Labels, survey.Sketched = slices.Sorted(maps.Keys(names)), slices.Sorted(maps.Keys(sketched))
	survey.Warnings = slices.Sorted(maps.Keys(e.Warnings))
	return survey
}

// familySuffixes are what the name of a series may have beyond that of its family.
var familySuffixes = []string{"", "_total", "_bucket", "_sum", "_count", "_gsum", "_gcount", "_created", "_info"}

// metadataOf returns the descriptions of the families that have an exported series, or whose name alone is selected.
func (s exportService) metadataOf(e *view.Export) (all []*rollcallv1.ExportMetadata) {
	if e.Content != view.Everything {
		return nil
	}
	exported := map[string]bool{}
	for i := range e.Series {
		metric := e.Series[i].Labels.Get(model.MetricNameLabel)
		if i > 0 && metric == e.Series[i-1].Labels.Get(model.MetricNameLabel) {
			continue
		}
		for _, suffix := range familySuffixes {
			exported[strings.TrimSuffix(metric, suffix)] = true
		}
	}
	known := s.opts.DB.Metadata()
	for _, family := range slices.Sorted(maps.Keys(known)) {
		selects := func(matchers []*labels.Matcher) bool {
			return !slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return m.Name != model.MetricNameLabel || !m.Matches(family) })
		}
		if !exported[family] && !slices.ContainsFunc(e.Selectors, selects) {
			continue
		}
		for _, m := range slices.Backward(known[family]) {
			all = append(all, &rollcallv1.ExportMetadata{Family: family, Type: string(m.Type), Help: m.Help, Unit: m.Unit})
		}
	}
	return all
}
