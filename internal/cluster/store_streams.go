package cluster

import (
	"cmp"
	"context"
	"strings"

	"github.com/prometheus/prometheus/model/labels"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-tsdb/rollcall/api/pieces"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// Rollups and exports are merged by labels alone: the series that differ only in their kind are in one shard.

type rollupQuery struct {
	Span     downsample.Span
	Width    int64
	Matchers []*labels.Matcher
}

type rollupAnswer struct {
	Labels labelList
	Fold   string
	Rows   []rollupRow
}

type rollupRow struct {
	Start, End int64
	Values     [6]float64
	Sketches   [][]byte
}

var askRollups = newQuestion("rollups", bySnapshot(answerRollups))

func answerRollups(ctx context.Context, s *view.Snapshot, q rollupQuery, send func(rollupAnswer) error) error {
	if err := compileMatchers(q.Matchers); err != nil {
		return err
	}
	return s.Rollups(ctx, q.Span, q.Width, q.Matchers, func(ls labels.Labels, fold *downsample.Fold, rows []tsdb.Row) error {
		a := rollupAnswer{Labels: listLabels(ls), Rows: make([]rollupRow, len(rows))}
		if fold != nil {
			a.Fold = fold.String()
		}
		for i, r := range rows {
			a.Rows[i] = rollupRow{r.Start, r.End, [...]float64{r.Count, r.Sum, r.Min, r.Max, r.First, r.Last}, r.Sketches}
		}
		return send(a)
	})
}

// Rollups passes each matching series, in the order of their labels, with its rows from mint to maxt.
func (n *Node) Rollups(ctx context.Context, mint, maxt, width int64, matchers []*labels.Matcher, do func(labels.Labels, *downsample.Fold, []tsdb.Row) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	feeds, err := askRollups.open(ctx, n, n.allShards(), rollupQuery{downsample.Closed(mint, maxt), width, matchers})
	if err != nil {
		return err
	}
	var kinds raw.Kinds
	return merge(feeds, func(a, b rollupAnswer) int { return a.Labels.compare(b.Labels) }, func(a rollupAnswer) error {
		kind, err := kinds.Parse(a.Fold)
		if err != nil {
			return err
		}
		rows := make([]tsdb.Row, len(a.Rows))
		for i, r := range a.Rows {
			v := r.Values
			rows[i] = tsdb.Row{Start: r.Start, End: r.End, Count: v[0], Sum: v[1], Min: v[2], Max: v[3], First: v[4], Last: v[5], Sketches: r.Sketches}
		}
		return do(a.Labels.labels(), kind.Fold, rows)
	})
}

// An owner's first exportAnswer is its survey, and each of the others a piece.
type exportAnswer struct {
	Survey view.Survey

	// Day, Order and Labels are the piece's place in the export.
	Day    int64
	Order  string
	Labels labelList
	// Piece is a rollcallv1.ExportPiece.
	Piece []byte
	// Steps have been done since the owner's previous piece.
	Steps int64
}

func compareExported(a, b exportAnswer) int {
	return cmp.Or(cmp.Compare(a.Day, b.Day), strings.Compare(a.Order, b.Order), a.Labels.compare(b.Labels))
}

var askExport = newQuestion("export", bySnapshot(answerExport))

func answerExport(ctx context.Context, s *view.Snapshot, q view.ExportQuery, send func(exportAnswer) error) error {
	if err := compileMatchers(q.Selectors...); err != nil {
		return err
	}
	export, err := s.Export(q)
	if err != nil {
		return err
	}
	if err := send(exportAnswer{Survey: export.Survey()}); err != nil {
		return err
	}
	var told int64
	return export.Each(ctx, func(p *view.Piece) (err error) {
		a := exportAnswer{Day: export.Day, Order: p.Labels.Get(q.OrderBy), Labels: listLabels(p.Labels), Steps: export.Done - told}
		if a.Piece, err = proto.Marshal(pieces.Encode(p)); err != nil {
			return err
		}
		told = export.Done
		return send(a)
	})
}

// Export passes the survey of a query, and then its pieces in the order that one node would.
func (n *Node) Export(ctx context.Context, q view.ExportQuery, begin func(view.Survey) error, do func(p *rollcallv1.ExportPiece, done int64) error) error {
	var (
		feeds  []feed[exportAnswer]
		survey view.Survey
	)
	hangUp := func() {}
	defer func() { hangUp() }()
	if err := n.Retry(func() (err error) {
		hangUp()
		attempt, cancel := context.WithCancel(ctx)
		hangUp = cancel
		feeds, survey, err = n.openExport(attempt, q)
		return err
	}); err != nil {
		return err
	}
	if err := begin(survey); err != nil {
		return err
	}
	var done int64
	return merge(feeds, compareExported, func(a exportAnswer) error {
		piece := new(rollcallv1.ExportPiece)
		if err := proto.Unmarshal(a.Piece, piece); err != nil {
			return err
		}
		done += a.Steps
		return do(piece, done)
	})
}

// openExport returns the owners' pieces, and the sum of their surveys.
func (n *Node) openExport(ctx context.Context, q view.ExportQuery) ([]feed[exportAnswer], view.Survey, error) {
	survey := view.NewSurvey()
	feeds, err := askExport.open(ctx, n, n.allShards(), q)
	for i := 0; i < len(feeds) && err == nil; i++ {
		var first exportAnswer
		first, err = feeds[i]()
		survey.Add(first.Survey)
	}
	return feeds, survey, err
}
