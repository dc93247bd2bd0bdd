package opentsdb

import (
	"encoding/json"
	"net/http"
	"sync"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/request"
)

// putRequest is the memory that one request needs, kept for the next.
type putRequest struct {
	*pointDecoder
	body request.Body
}

// summary is the answer to ?summary and ?details.
type summary struct {
	Success  int          `json:"success"`
	Failed   int          `json:"failed"`
	Timeouts *int         `json:"timeouts,omitzero"`
	Errors   []pointError `json:"errors,omitzero"`
}

type failure struct {
	Error struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

// Handler serves POST /api/put. It always answers after the points are durable,
// as if asked to with ?sync.
func Handler(in *ingest.Ingester) http.Handler {
	pool := sync.Pool{New: func() any { return &putRequest{pointDecoder: newPointDecoder(in)} }}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		req := pool.Get().(*putRequest)
		req.serve(w, r)
		if req.body.WorthKeeping() {
			pool.Put(req)
		}
	})
}

func (req *putRequest) serve(w http.ResponseWriter, r *http.Request) {
	// As in OpenTSDB, a flag counts by being there, whatever its value.
	flags := r.URL.Query()
	req.details = nil
	if flags.Has("details") {
		req.details = []pointError{}
	}
	result, err := req.store(r)
	if err != nil {
		respondFailure(w, req.writer.Fail(w.Header(), err), err.Error())
		return
	}
	status := http.StatusOK
	if result.Refused > 0 && !ingest.AllowsPartial(r) {
		status = http.StatusBadRequest
	}
	switch {
	case flags.Has("summary") || flags.Has("details"):
		answer := summary{Success: result.Samples, Failed: result.Refused, Errors: req.details}
		if flags.Has("sync_timeout") {
			answer.Timeouts = new(0)
		}
		respond(w, status, answer)
	case status == http.StatusOK:
		w.WriteHeader(http.StatusNoContent)
	default:
		respondFailure(w, status, result.Refusals())
	}
}

func (req *putRequest) store(r *http.Request) (ingest.Result, error) {
	body, err := req.body.Read(r)
	if err == nil {
		err = req.decode(body)
	}
	if err != nil {
		return ingest.Result{}, err
	}
	request.Once(req.writer, r, "put")
	return req.writer.Commit()
}

func respondFailure(w http.ResponseWriter, status int, message string) {
	var answer failure
	answer.Error.Code, answer.Error.Message = status, message
	respond(w, status, answer)
}

func respond[Answer summary | failure | map[string]string](w http.ResponseWriter, status int, answer Answer) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(answer) // Only a sender that has left can fail it.
}
