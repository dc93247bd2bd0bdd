package rollups

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// anySeries completes a rule that is only there to be validated.
var anySeries = []*labels.Matcher{labels.MustNewMatcher(labels.MatchNotEqual, model.MetricNameLabel, "")}

// A RowFunc takes a row in the form that [ingest.Writer.AddRow] does.
type RowFunc func(ingest.Labels, *downsample.Fold, tsdb.Row)

// Read passes the rows of a document that was made under the given key. It stops at
// the first mistake, and then the caller must drop what it was passed.
func Read(document *rollcallv1.Rollups, key *downsample.Key, add RowFunc) error {
	if document.GetKeyId() != key.ID() {
		return fmt.Errorf("the document's keyId is %.64q and this store's is %q: stores can be merged only if they share a sketch_key_file", document.GetKeyId(), key.ID())
	}
	for i, series := range document.GetSeries() {
		if err := readSeries(series, add); err != nil {
			return fmt.Errorf("series[%d]: %w", i, err)
		}
	}
	return nil
}

func readSeries(s *rollcallv1.RollupSeries, add RowFunc) error {
	if s.GetFold() == nil {
		return errors.New("it has no fold, so it is a plain series, whose rows cannot be merged; choose the series of rules with match[]")
	}
	var ls ingest.Labels
	for name, value := range s.GetLabels() {
		ls.Add([]byte(name), []byte(value))
	}
	var f *downsample.Fold
	for i, r := range s.GetRows() {
		width, err := widthOf(r)
		if err == nil && f == nil {
			f, err = foldForRows(s, width)
		}
		var stored tsdb.Row
		if err == nil {
			stored, err = storedRow(r, f)
		}
		if err != nil {
			return fmt.Errorf("rows[%d]: %w", i, err)
		}
		add(ls, f, stored)
	}
	return nil
}

func foldForRows(s *rollcallv1.RollupSeries, width time.Duration) (*downsample.Fold, error) {
	f, err := storedFold(s.GetFold(), width)
	if err != nil {
		return nil, err
	}
	for name := range s.GetLabels() {
		if f.Folds(name) {
			return nil, fmt.Errorf("the series has the label %.64q, which its fold does not keep", name)
		}
	}
	return f, nil
}

func widthOf(r *rollcallv1.RollupRow) (time.Duration, error) {
	start := r.GetStart().AsTime()
	switch width := r.GetEnd().AsTime().Sub(start); {
	case !r.GetStart().IsValid() || !r.GetEnd().IsValid() || width <= 0:
		return 0, errors.New("a row needs a start and a later end")
	case width > time.Hour:
		return 0, fmt.Errorf("the row spans %v, and only hourly and fine rows can be merged; export with resolution=hour", width)
	case time.Hour%width != 0 || !start.Truncate(width).Equal(start):
		return 0, fmt.Errorf("the row spans %v, which must divide both an hour and its start", width)
	default:
		return width, nil
	}
}

// storedRow is the inverse of describeRow.
func storedRow(r *rollcallv1.RollupRow, f *downsample.Fold) (tsdb.Row, error) {
	stored := tsdb.Row{
		Start: r.GetStart().AsTime().UnixMilli(), End: r.GetEnd().AsTime().UnixMilli(),
		Count: r.GetCount(), Sum: r.GetSum(), Min: r.GetMin(), Max: r.GetMax(),
		Sketches: make([][]byte, len(f.Unique)),
	}
	const maxCount = 1 << 53
	switch count := stored.Count; {
	case stored.End-stored.Start != f.Granularity:
		return stored, errors.New("the rows of a series must be equally wide")
	case count < 1 || count > maxCount || count != math.Trunc(count):
		return stored, fmt.Errorf("count is %v, not a whole number from 1 to 2^53", count)
	case stored.Min > stored.Max:
		return stored, errors.New("min is greater than max")
	}
	for label, s := range r.Sketches {
		i, found := slices.BinarySearch(f.Unique, label)
		if !found {
			return stored, fmt.Errorf("there is a sketch of %.64q, which is not in the fold's unique", label)
		}
		var err error
		if stored.Sketches[i], err = storedSketch(s, f.Exact); err != nil {
			return stored, fmt.Errorf("sketch of %q: %w", label, err)
		}
	}
	if len(r.Sketches) < len(f.Unique) {
		return stored, fmt.Errorf("it needs a sketch of each of %q", f.Unique)
	}
	return stored, nil
}
