package rollups

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/api/pbjson"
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

var errLimit = errors.New("there are more rows than the limit")

// Export writes the document of the rows that q chooses, in many small writes.
// After an error the document is incomplete.
func Export(ctx context.Context, out io.Writer, db *tsdb.DB, q Query) error {
	e := exporter{out: out, limit: q.Limit}
	if len(q.Selectors) > 1 {
		e.seen = map[string]bool{}
	}
	e.write(`{"keyId":`, db.SketchKey().ID())
	e.raw(`,"series":[`)
	var err error
	for i := 0; i < len(q.Selectors) && err == nil; i++ {
		err = db.Rollups(ctx, q.Start+1, q.End, int64(q.Resolution), q.Selectors[i], e.series)
	}
	truncated := errors.Is(err, errLimit)
	if err != nil && !truncated {
		return err
	}
	e.write(`],"truncated":`, truncated)
	e.raw("}\n")
	return e.err
}

// An exporter keeps its first error, and writes nothing after it.
type exporter struct {
	out         io.Writer
	err         error
	rows, limit int
	seen        map[string]bool // nil if no series can come twice
}

func (e *exporter) raw(text string) {
	if e.err == nil {
		_, e.err = io.WriteString(e.out, text)
	}
}

func (e *exporter) write(before string, value any) {
	text, err := json.Marshal(value)
	e.err = cmp.Or(e.err, err)
	e.raw(before + string(text))
}

func (e *exporter) series(ls labels.Labels, f *downsample.Fold, rows []tsdb.Row) error {
	if len(rows) == 0 || e.repeats(ls, f) {
		return nil
	}
	var cut error
	if e.limit > 0 && e.rows+len(rows) > e.limit {
		if rows, cut = rows[:e.limit-e.rows], errLimit; len(rows) == 0 {
			return cut
		}
	}
	if e.rows > 0 {
		e.raw(",")
	}
	e.rows += len(rows)
	e.write("\n"+`{"labels":`, ls.Map())
	if f != nil {
		e.write(`,"fold":`, describeFold(f))
	}
	before := `,"rows":[` + "\n"
	for i := 0; i < len(rows) && e.err == nil; i++ {
		described, err := describeRow(rows[i], f)
		if err != nil {
			return fmt.Errorf("%w: %s: %w", tsdb.ErrCorrupt, ls, err)
		}
		e.write(before, described)
		before = ",\n"
	}
	e.raw("]}")
	return cmp.Or(e.err, cut)
}

// repeats reports whether an earlier selector has found the series.
func (e *exporter) repeats(ls labels.Labels, f *downsample.Fold) bool {
	if e.seen == nil {
		return false
	}
	name := fmt.Sprint(ls, f)
	seen := e.seen[name]
	e.seen[name] = true
	return seen
}

func describeRow(r tsdb.Row, f *downsample.Fold) (row, error) {
	described := row{
		Start: pbjson.Time(r.Start), End: pbjson.Time(r.End),
		Count: pbjson.Double(r.Count), Sum: pbjson.Double(r.Sum), Min: pbjson.Double(r.Min), Max: pbjson.Double(r.Max),
	}
	if f == nil {
		described.First, described.Last = new(pbjson.Double(r.First)), new(pbjson.Double(r.Last))
		return described, nil
	}
	described.Sketches = make(map[string]sketch, len(f.Unique))
	for i, label := range f.Unique {
		var err error
		if described.Sketches[label], err = describeSketch(r.Sketches[i], f.Exact); err != nil {
			return row{}, err
		}
	}
	return described, nil
}
