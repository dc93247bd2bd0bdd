package export

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/api/pbjson"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/internal/client"
)

const rollupsPath = "/v1/rollups"

// A rowSeries is an entry of the server's document of rollups.
type rowSeries struct {
	Labels labels.Labels `json:"labels"`
	Fold   *fold         `json:"fold"` // nil for a plain series
	Rows   []row         `json:"rows"`
	keyID  string
}

// A fold keeps the server's own text, and the little of it that an export goes by.
type fold struct {
	Kind   downsample.Kind
	Unique []string
	text   json.RawMessage
}

func (f *fold) UnmarshalJSON(text []byte) error {
	type fields fold
	f.text = slices.Clone(text)
	return json.Unmarshal(text, (*fields)(f))
}

type row struct {
	Start    time.Time         `json:"start"`
	End      time.Time         `json:"end"`
	Count    pbjson.Double     `json:"count"`
	Sum      pbjson.Double     `json:"sum"`
	Min      pbjson.Double     `json:"min"`
	Max      pbjson.Double     `json:"max"`
	First    *pbjson.Double    `json:"first,omitempty"`
	Last     *pbjson.Double    `json:"last,omitempty"`
	Sketches map[string]sketch `json:"sketches,omitempty"`
}

type sketch struct {
	HLL      []byte `json:"hll"`
	Hashes   []byte `json:"hashes,omitempty"`
	Estimate int64  `json:"estimate,string"`
}

// openRows asks for the rows that overlap a period.
func (e *exporter) openRows(ctx context.Context, selectors []selector, start, end int64, resolution string) (*union[*rowSeries], error) {
	return openUnion(rollupsPath, selectors, func(s selector) (io.ReadCloser, error) {
		return e.server.Get(ctx, rollupsPath, url.Values{
			"match[]": {s.String()}, "start": {client.FormatTime(start)}, "end": {client.FormatTime(end)}, "resolution": {resolution},
		})
	}, func(body io.Reader) readFunc[*rowSeries] {
		return (&rowReader{decoder: json.NewDecoder(body)}).read
	})
}

// A rowReader decodes a document of rollups one series at a time.
type rowReader struct {
	decoder *json.Decoder
	keyID   string // empty until the document is opened
}

func (r *rowReader) read() (labels.Labels, *rowSeries, error) {
	if r.keyID == "" {
		if err := r.open(); err != nil {
			return labels.EmptyLabels(), nil, err
		}
	}
	if !r.decoder.More() {
		err := r.expect(json.Delim(']'), "truncated", false, json.Delim('}'))
		if err == nil {
			err = errNoMore
		}
		return labels.EmptyLabels(), nil, err
	}
	series := &rowSeries{keyID: r.keyID}
	err := r.decoder.Decode(series)
	return series.Labels, series, err
}

func (r *rowReader) open() error {
	if err := r.expect(json.Delim('{'), "keyId"); err != nil {
		return errors.Join(err, errors.New("is --url a Rollcall server?"))
	}
	if err := r.decoder.Decode(&r.keyID); err != nil {
		return err
	}
	return r.expect("series", json.Delim('['))
}

func (r *rowReader) expect(tokens ...json.Token) error {
	for _, want := range tokens {
		got, err := r.decoder.Token()
		if err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("got %.40q, want %q", fmt.Sprint(got), fmt.Sprint(want))
		}
	}
	return nil
}
