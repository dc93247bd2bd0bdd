package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/api/promjson"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	maxFormBytes   = 10 << 20
	maxAnnotations = 10 // of warnings, and of infos
)

var errTruncated = errors.New("results truncated due to limit")

// An endpoint either responds to a call or returns an error. If that is of damage, it may be run again.
type endpoint func(*call) error

// A call is one request to the Prometheus API.
type call struct {
	params
	w     http.ResponseWriter
	r     *http.Request
	notes annotations.Annotations // the answer's warnings and infos
}

func (a *API) enveloped(serve endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := parseForm(w, r)
		if err == nil {
			err = a.opts.Store.Retry(func() error { return serve(&call{params: params{form: r.Form}, w: w, r: r}) })
		}
		if err != nil {
			a.fail(w, r, err)
		}
	}
}

func parseForm(w http.ResponseWriter, r *http.Request) error {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	err := r.ParseForm()
	if err == nil {
		err = r.ParseMultipartForm(maxFormBytes)
	}
	if errors.Is(err, tsdb.ErrUnavailable) {
		return err
	}
	if err != nil && !errors.Is(err, http.ErrNotMultipart) {
		return fmt.Errorf("%w form: %w", errInvalid, err)
	}
	return nil
}

// respond streams a success whose data is written by the given function.
func (c *call) respond(data func(*promjson.Writer)) {
	body := newBody(c.w, c.r)
	defer body.close()
	out := promjson.NewWriter(body)
	defer out.Close() // fails only if the client has left

	out.Raw(`{"status":"success","data":`)
	data(out)
	if len(c.notes) > 0 {
		warnings, infos := c.notes.AsStrings(c.form.Get("query"), maxAnnotations, maxAnnotations)
		if len(warnings) > 0 {
			out.Raw(`,"warnings":`)
			out.Strings(warnings)
		}
		if len(infos) > 0 {
			out.Raw(`,"infos":`)
			out.Strings(infos)
		}
	}
	out.Raw("}")
}

// respondMarshaled is for the small, rare answers that do not earn an encoder of their own.
func (c *call) respondMarshaled(data any) error {
	text, err := json.Marshal(data)
	if err != nil {
		return fmt.Errorf("%w: %w", errInternal, err)
	}
	return constant(string(text))(c)
}

// constant is an endpoint whose data is always the given JSON.
func constant(data string) endpoint {
	return func(c *call) error {
		c.respond(func(out *promjson.Writer) { out.Raw(data) })
		return nil
	}
}

// truncate cuts items to a limit, where 0 is none, with a warning if some are lost.
func truncate[S ~[]E, E any](notes *annotations.Annotations, items S, limit int) S {
	if limit == 0 || len(items) <= limit {
		return items
	}
	notes.Add(errTruncated)
	return items[:limit]
}
