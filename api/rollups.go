package api

import (
	"bufio"
	"bytes"
	"fmt"
	"net/http"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/promjson"
	"github.com/rollcall-tsdb/rollcall/api/rollups"
	"github.com/rollcall-tsdb/rollcall/ingest"
)

func (a *API) serveRollups(s surfaces) {
	s.route(access.Read, onlyGet, "/v1/rollups", a.enveloped(a.exportRollups))
	s.route(access.Write, onlyPost, "/v1/rollups", http.HandlerFunc(a.mergeRollups))
}

func (a *API) exportRollups(c *call) error {
	q := rollups.Query{
		Selectors:  a.selectors(c),
		Resolution: param(&c.params, "resolution", rollups.Hour, rollups.ParseResolution),
		Limit:      c.limit(),
	}
	if q.Start, q.End = c.orderedBounds(); c.err != nil {
		return c.err
	}
	body := newBody(c.w, c.r)
	defer body.close()
	out := bufio.NewWriterSize(body, promjson.BufferSize)
	err := rollups.Export(c.r.Context(), out, a.opts.DB, q)
	switch {
	case err == nil:
		_ = out.Flush() // fails only if the client has left
	case body.stream != nil:
		// It is too late for a status. A broken connection tells that the answer is incomplete.
		a.logInternal(c.r, err)
		panic(http.ErrAbortHandler)
	}
	return err
}

func (a *API) mergeRollups(w http.ResponseWriter, r *http.Request) {
	writer := a.opts.Ingester.NewWriter(ingest.Events)
	result, err := a.mergeDocument(writer, r)
	switch {
	case err != nil:
		writeFailure(w, failureOfStatus(writer.Fail(w.Header(), err)), err.Error())
	case result.Refused > 0 && !ingest.AllowsPartial(r):
		writeFailure(w, badData, result.Refusals())
	default:
		writeJSON(w, struct {
			Merged     int `json:"merged"`
			Duplicates int `json:"duplicates"`
			Refused    int `json:"refused"`
		}{result.Samples - result.Duplicates, result.Duplicates, result.Refused})
	}
}

// mergeDocument stores nothing of a document with a mistake, so that it can be
// mended and sent again without counting a part twice.
func (a *API) mergeDocument(writer *ingest.Writer, r *http.Request) (ingest.Result, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return ingest.Result{}, fmt.Errorf("%w: send the document without a Content-Encoding", ingest.ErrUnsupported)
	}
	var text bytes.Buffer
	if err := ingest.ReadBody(&text, r); err != nil {
		return ingest.Result{}, err
	}
	if key := r.Header.Get("Idempotency-Key"); key != "" {
		writer.Once([]byte(r.URL.Path), []byte(key))
	}
	if err := rollups.Read(text.Bytes(), a.opts.DB.SketchKey(), writer.AddRow); err != nil {
		return ingest.Result{}, fmt.Errorf("%w: %w; nothing was merged", ingest.ErrMalformed, err)
	}
	return writer.Commit()
}
