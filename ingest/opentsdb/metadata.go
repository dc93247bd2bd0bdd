package opentsdb

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/metadata"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/request"
)

var errNoFacts = fmt.Errorf(`%w: the body must be a JSON array of objects with "Metric", "Name" and "Value"`, ingest.ErrMalformed)

// fact is one thing that scollector says of a metric or, without one, of a host.
type fact struct {
	Metric, Name string
	Value        json.RawMessage
}

// A "rate" is a reading that is per second already.
var rateTypes = map[string]model.MetricType{"counter": model.MetricTypeCounter, "gauge": model.MetricTypeGauge, "rate": model.MetricTypeGauge}

// Descriptions returns what is known of each metric.
type Descriptions func(context.Context) (map[string][]metadata.Metadata, error)

// MetadataHandler serves POST /api/metadata/put. A metric's rate, unit and desc
// become its type, unit and help, and other facts are accepted and dropped. A
// sender reports a change alone, so known supplies what a request leaves out.
func MetadataHandler(in *ingest.Ingester, known Descriptions) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		writer := in.NewWriter(ingest.PutJSON)
		switch result, err := storeFacts(writer, r, known); {
		case err != nil:
			respondFailure(w, writer.Fail(w.Header(), err), err.Error())
		case result.Refused > 0 && !ingest.AllowsPartial(r):
			respondFailure(w, http.StatusBadRequest, result.Refusals())
		default:
			w.WriteHeader(http.StatusNoContent)
		}
	})
}

func storeFacts(w *ingest.Writer, r *http.Request, descriptions Descriptions) (ingest.Result, error) {
	body, err := new(request.Body).Read(r)
	if err != nil {
		return ingest.Result{}, err
	}
	described, err := readFacts(body)
	if err != nil {
		return ingest.Result{}, err
	}
	known, err := descriptions(r.Context())
	if err != nil {
		return ingest.Result{}, err
	}
	for metric, m := range described {
		var old metadata.Metadata
		if entries := known[metric]; len(entries) > 0 {
			old = entries[0]
		}
		w.SetMetadata([]byte(metric), cmp.Or(m.Type, old.Type), []byte(cmp.Or(m.Help, old.Help)), []byte(cmp.Or(m.Unit, old.Unit)))
	}
	return w.Commit()
}

// readFacts decodes one fact at a time, so that those it drops take no memory.
func readFacts(body []byte) (map[string]metadata.Metadata, error) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	if first, _ := decoder.Token(); first != json.Delim('[') || !json.Valid(body) {
		return nil, errNoFacts
	}
	described := map[string]metadata.Metadata{}
	for decoder.More() {
		var f fact
		if decoder.Decode(&f) != nil {
			return nil, errNoFacts
		}
		var text string
		if f.Metric == "" || json.Unmarshal(f.Value, &text) != nil {
			continue
		}
		m := described[f.Metric]
		switch f.Name {
		case "rate":
			m.Type = rateTypes[text]
		case "unit":
			m.Unit = text
		case "desc":
			// Each set of tags may have its own, and they come in a new order every time.
			m.Help = max(m.Help, text)
		default:
			continue
		}
		described[f.Metric] = m
	}
	return described, nil
}
