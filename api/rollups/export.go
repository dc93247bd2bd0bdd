package rollups

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/prometheus/model/labels"

	"google.golang.org/protobuf/proto"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// A Resolution is the width of rows, in milliseconds.
type Resolution int64

// The resolutions that are stored.
const (
	Fine Resolution = 0 // each rule's own granularity
	Hour Resolution = downsample.Hour
	Day  Resolution = downsample.Day
)

// ParseResolution reads a resolution's name.
func ParseResolution(name string) (Resolution, error) {
	r, ok := map[string]Resolution{"fine": Fine, "hour": Hour, "day": Day}[name]
	if !ok {
		return 0, fmt.Errorf(`got %q, want "hour", "day" or "fine"`, name)
	}
	return r, nil
}

// A Query chooses rows.
type Query struct {
	Selectors [][]*labels.Matcher // a union
	// A row that only touches Start or End is left out, so that adjoining periods share none.
	Start, End int64
	Resolution Resolution
	Limit      int // the most rows, or 0 for all
}

// A Source has rows, as a [tsdb.DB] does.
type Source interface {
	Rollups(ctx context.Context, mint, maxt, width int64, matchers []*labels.Matcher, do func(labels.Labels, *downsample.Fold, []tsdb.Row) error) error
}

var errLimit = errors.New("there are more rows than the limit")

// Gather returns the document of the rows that q chooses. Whenever it has maxBytes
// of rows and more are to come, it passes them to full and begins another document.
func Gather(ctx context.Context, from Source, key *downsample.Key, q Query, maxBytes int, full func(*rollcallv1.Rollups) error) (*rollcallv1.Rollups, error) {
	document, size := &rollcallv1.Rollups{KeyId: key.ID()}, 0
	truncated, err := each(ctx, from, q, func(series *rollcallv1.RollupSeries, row *rollcallv1.RollupRow, isFirst bool) error {
		if size >= maxBytes {
			if err := full(document); err != nil {
				return err
			}
			document, size = &rollcallv1.Rollups{KeyId: document.GetKeyId()}, 0
		}
		if isFirst || size == 0 {
			document.Series = append(document.Series, &rollcallv1.RollupSeries{Labels: series.GetLabels(), Fold: series.GetFold()})
			size += proto.Size(series)
		}
		last := document.Series[len(document.Series)-1]
		last.Rows, size = append(last.Rows, row), size+proto.Size(row)
		return nil
	})
	document.Truncated = truncated
	return document, err
}

// each passes the rows that q chooses, each with its series, which lists no rows.
func each(ctx context.Context, from Source, q Query, do func(series *rollcallv1.RollupSeries, row *rollcallv1.RollupRow, isFirst bool) error) (truncated bool, err error) {
	passed, seen := 0, map[string]bool{}
	visit := func(ls labels.Labels, f *downsample.Fold, rows []tsdb.Row) error {
		if len(q.Selectors) > 1 {
			name := fmt.Sprint(ls, f)
			if seen[name] {
				return nil
			}
			seen[name] = true
		}
		series := &rollcallv1.RollupSeries{Labels: ls.Map(), Fold: describeFold(f)}
		for i := range rows {
			if passed++; q.Limit > 0 && passed > q.Limit {
				return errLimit
			}
			row, err := describeRow(rows[i], f)
			if err != nil {
				return fmt.Errorf("%w: %s: %w", tsdb.ErrCorrupt, ls, err)
			}
			if err := do(series, row, i == 0); err != nil {
				return err
			}
		}
		return nil
	}
	for i := 0; i < len(q.Selectors) && err == nil; i++ {
		err = from.Rollups(ctx, q.Start+1, q.End, int64(q.Resolution), q.Selectors[i], visit)
	}
	if errors.Is(err, errLimit) {
		return true, nil
	}
	return false, err
}

func describeRow(r tsdb.Row, f *downsample.Fold) (*rollcallv1.RollupRow, error) {
	described := &rollcallv1.RollupRow{
		Start: rollcallv1.Timestamp(r.Start), End: rollcallv1.Timestamp(r.End), Count: r.Count, Sum: r.Sum, Min: r.Min, Max: r.Max,
	}
	if f == nil {
		described.First, described.Last = new(r.First), new(r.Last)
		return described, nil
	}
	described.Sketches = make(map[string]*rollcallv1.Sketch, len(f.Unique))
	for i, label := range f.Unique {
		var err error
		if described.Sketches[label], err = describeSketch(r.Sketches[i], f.Exact); err != nil {
			return nil, err
		}
	}
	return described, nil
}
