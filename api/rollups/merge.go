package rollups

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/api/pbjson"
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
func Read(text []byte, key *downsample.Key, add RowFunc) error {
	var document struct {
		KeyID     string          `json:"keyId"`
		Series    json.RawMessage `json:"series"`
		Truncated bool            `json:"truncated"`
	}
	if err := pbjson.Decode(bytes.NewReader(text), &document); err != nil {
		return err
	}
	if document.KeyID != key.ID() {
		return fmt.Errorf("the document's keyId is %.64q and this store's is %q: stores can be merged only if they share a sketch_key_file", document.KeyID, key.ID())
	}
	return each("series", document.Series, func(s *series) error { return s.read(add) })
}

// each decodes a list one item at a time, since an item can be far larger than its text.
func each[T any](name string, list json.RawMessage, do func(*T) error) error {
	if list == nil {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(list))
	decoder.DisallowUnknownFields()
	if token, _ := decoder.Token(); token != nil && token != json.Delim('[') {
		return fmt.Errorf("%s is not a list", name)
	}
	for i := 0; decoder.More(); i++ {
		var item T
		err := decoder.Decode(&item)
		if err == nil {
			err = do(&item)
		}
		if err != nil {
			return fmt.Errorf("%s[%d]: %w", name, i, err)
		}
	}
	return nil
}

type series struct {
	Labels map[string]string `json:"labels"`
	Fold   *fold             `json:"fold"`
	Rows   json.RawMessage   `json:"rows"`
}

func (s *series) read(add RowFunc) error {
	if s.Fold == nil {
		return errors.New("it has no fold, so it is a plain series, whose rows cannot be merged; choose the series of rules with match[]")
	}
	var ls ingest.Labels
	for name, value := range s.Labels {
		ls.Add([]byte(name), []byte(value))
	}
	var f *downsample.Fold
	return each("rows", s.Rows, func(r *row) error {
		width, err := r.width()
		if err == nil && f == nil {
			f, err = s.foldForRows(width)
		}
		if err != nil {
			return err
		}
		stored, err := r.stored(f)
		if err == nil {
			add(ls, f, stored)
		}
		return err
	})
}

func (s *series) foldForRows(width time.Duration) (*downsample.Fold, error) {
	f, err := s.Fold.forRows(width)
	if err != nil {
		return nil, err
	}
	for name := range s.Labels {
		if f.Folds(name) {
			return nil, fmt.Errorf("the series has the label %.64q, which its fold does not keep", name)
		}
	}
	return f, nil
}

func (r *row) width() (time.Duration, error) {
	switch width := r.End.Sub(r.Start); {
	case r.Start.IsZero() || width <= 0:
		return 0, errors.New("a row needs a start and a later end")
	case width > time.Hour:
		return 0, fmt.Errorf("the row spans %v, and only hourly and fine rows can be merged; export with resolution=hour", width)
	case time.Hour%width != 0 || !r.Start.Truncate(width).Equal(r.Start):
		return 0, fmt.Errorf("the row spans %v, which must divide both an hour and its start", width)
	default:
		return width, nil
	}
}

// stored is the inverse of describeRow.
func (r *row) stored(f *downsample.Fold) (tsdb.Row, error) {
	stored := tsdb.Row{
		Start: r.Start.UnixMilli(), End: r.End.UnixMilli(),
		Count: float64(r.Count), Sum: float64(r.Sum), Min: float64(r.Min), Max: float64(r.Max),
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
		if stored.Sketches[i], err = s.stored(f.Exact); err != nil {
			return stored, fmt.Errorf("sketch of %q: %w", label, err)
		}
	}
	if len(r.Sketches) < len(f.Unique) {
		return stored, fmt.Errorf("it needs a sketch of each of %q", f.Unique)
	}
	return stored, nil
}
