package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/promjson"
	"github.com/rollcall-tsdb/rollcall/api/rpc"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// A failure is a kind of error as the clients of HTTP and of gRPC see it.
type failure struct {
	errorType string
	status    int
	code      codes.Code
}

var (
	badData         = failure{"bad_data", http.StatusBadRequest, codes.InvalidArgument}
	unauthenticated = failure{"unauthenticated", http.StatusUnauthorized, codes.Unauthenticated}
	forbidden       = failure{"forbidden", http.StatusForbidden, codes.PermissionDenied}
	tooLarge        = failure{"bad_data", http.StatusRequestEntityTooLarge, codes.ResourceExhausted}
	unsupported     = failure{"bad_data", http.StatusUnsupportedMediaType, codes.InvalidArgument}
	execution       = failure{"execution", http.StatusUnprocessableEntity, codes.FailedPrecondition}
	answerTooLarge  = failure{"execution", http.StatusUnprocessableEntity, codes.ResourceExhausted}
	canceled        = failure{"canceled", 499, codes.Canceled}
	internal        = failure{"internal", http.StatusInternalServerError, codes.Internal}
	timeout         = failure{"timeout", http.StatusServiceUnavailable, codes.DeadlineExceeded}
	unavailable     = failure{"unavailable", http.StatusServiceUnavailable, codes.Unavailable}
)

var (
	errInvalid  = errors.New("invalid") // the request is at fault; begins the message
	errInternal = errors.New("internal error")
)

func invalidParameter(name string, cause error) error {
	return fmt.Errorf("%w parameter %q: %w", errInvalid, name, cause)
}

// ourFault marks the failure of work that has no input to blame, unless it already says that it may pass.
func ourFault(err error) error {
	if errors.Is(err, tsdb.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", errInternal, err)
}

// classify is the one mapping of errors to statuses. A service returns plain errors;
// one that no case here fits can be made with status.Error.
func classify(err error) failure {
	if known, ok := errors.AsType[classified](err); ok {
		return known.kind
	}
	switch {
	case errors.Is(err, access.ErrUnauthenticated):
		return unauthenticated
	case errors.Is(err, access.ErrForbidden):
		return forbidden
	case errors.Is(err, errInvalid), errors.Is(err, tsdb.ErrBadMatcher), errors.Is(err, ingest.ErrMalformed):
		return badData
	case errors.Is(err, ingest.ErrTooLarge):
		return tooLarge
	case errors.Is(err, ingest.ErrUnsupported):
		return unsupported
	case errors.Is(err, rpc.ErrAnswerTooLarge):
		return answerTooLarge
	case errors.Is(err, promql.ErrBusy), errors.Is(err, tsdb.ErrUnavailable):
		return unavailable
	case errors.Is(err, context.DeadlineExceeded):
		return timeout
	case errors.Is(err, context.Canceled):
		return canceled
	case errors.Is(err, errInternal), errors.Is(err, tsdb.ErrCorrupt), errors.Is(err, rpc.ErrPanic):
		return internal
	}
	if s, ok := status.FromError(err); ok {
		kind := failure{execution.errorType, runtime.HTTPStatusFromCode(s.Code()), s.Code()}
		if kind.status == badData.status {
			kind.errorType = badData.errorType
		}
		return kind
	}
	return execution
}

// A classified error is one that a call has ended with. gRPC finds its code, and the gateway its kind.
type classified struct {
	kind    failure
	message string
}

func (c classified) Error() string { return c.message }

func (c classified) GRPCStatus() *status.Status { return status.New(c.kind.code, c.message) }

// explain returns err as a client is to see it, and logs it if the server is at fault.
func (a *API) explain(path string, err error) classified {
	if known, ok := errors.AsType[classified](err); ok {
		return known
	}
	c := classified{classify(err), strings.ToValidUTF8(status.Convert(err).Message(), "\uFFFD")}
	if c.kind == internal {
		a.opts.Logger.Error("request failed", "path", path, "err", err)
	}
	if errors.Is(err, rpc.ErrPanic) {
		c.message = errInternal.Error() // and not the stack
	}
	return c
}

// fail answers with err.
func (a *API) fail(w http.ResponseWriter, r *http.Request, err error) {
	c := a.explain(r.URL.Path, err)
	// A script, such as the web page, asks for the token itself. The challenge would open the browser's own dialog.
	if c.kind == unauthenticated && r.Header.Get("X-Requested-With") != "" {
		w.Header().Set("WWW-Authenticate", "Bearer")
	} else if c.kind == unauthenticated {
		w.Header().Set("WWW-Authenticate", access.Challenge)
	}
	writeFailure(w, c.kind, c.message)
}

// logInternal logs err if the server is at fault.
func (a *API) logInternal(r *http.Request, err error) {
	_ = a.explain(r.URL.Path, err)
}

func writeFailure(w http.ResponseWriter, kind failure, message string) {
	w.Header().Set("Content-Type", "application/json")
	if kind == unavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(kind.status)
	out := promjson.NewWriter(w)
	defer out.Close() // fails only if the client has left
	out.Raw(`{"status":"error","errorType":`)
	out.String(kind.errorType)
	out.Raw(`,"error":`)
	out.String(message)
	out.Raw("}")
}
