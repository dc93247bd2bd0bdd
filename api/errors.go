package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/rollcall-tsdb/rollcall/api/promjson"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// A failure is a kind of error as clients see it.
type failure struct {
	errorType string
	status    int
}

var (
	badData     = failure{"bad_data", http.StatusBadRequest}
	execution   = failure{"execution", http.StatusUnprocessableEntity}
	canceled    = failure{"canceled", 499}
	internal    = failure{"internal", http.StatusInternalServerError}
	timeout     = failure{"timeout", http.StatusServiceUnavailable}
	unavailable = failure{"unavailable", http.StatusServiceUnavailable}
)

var (
	errInvalid  = errors.New("invalid") // the request is at fault; begins the message
	errInternal = errors.New("internal error")
)

func invalidParameter(name string, cause error) error {
	return fmt.Errorf("%w parameter %q: %w", errInvalid, name, cause)
}

func classify(err error) failure {
	switch {
	case errors.Is(err, errInvalid), errors.Is(err, tsdb.ErrBadMatcher):
		return badData
	case errors.Is(err, promql.ErrBusy), errors.Is(err, tsdb.ErrUnavailable):
		return unavailable
	case errors.Is(err, context.DeadlineExceeded):
		return timeout
	case errors.Is(err, context.Canceled):
		return canceled
	case errors.Is(err, errInternal), errors.Is(err, tsdb.ErrCorrupt):
		return internal
	default:
		return execution
	}
}

// failureOfStatus is the kind of a failed write, whose status is given.
func failureOfStatus(status int) failure {
	switch status {
	case unavailable.status:
		return unavailable
	case internal.status:
		return internal
	default:
		return failure{badData.errorType, status}
	}
}

// fail answers with err.
func (a *API) fail(w http.ResponseWriter, r *http.Request, err error) {
	a.logInternal(r, err)
	writeFailure(w, classify(err), err.Error())
}

// logInternal logs err if the server is at fault.
func (a *API) logInternal(r *http.Request, err error) {
	if classify(err) == internal {
		a.opts.Logger.Error("request failed", "path", r.URL.Path, "err", err)
	}
}

func writeFailure(w http.ResponseWriter, kind failure, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(kind.status)
	out := promjson.NewWriter(w)
	defer out.Close() // fails only if the client has left
	out.Raw(`{"status":"error","errorType":`)
	out.String(kind.errorType)
	out.Raw(`,"error":`)
	out.String(message)
	out.Raw("}")
}
