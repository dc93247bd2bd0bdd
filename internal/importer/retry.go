package importer

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-tsdb/rollcall/internal/dial"
	"github.com/rollcall-tsdb/rollcall/internal/pause"
)

// With these, a copy outlasts about two minutes in which either side is away.
const (
	firstDelay = 250 * time.Millisecond
	lastDelay  = 64 * time.Second
)

// A transientError may not come again.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

func isTransient(err error) bool {
	_, ok := errors.AsType[transientError](err)
	return ok || status.Code(err) == codes.Unavailable || status.Code(err) == codes.Aborted
}

// retry calls try until it succeeds, fails for good, or has failed for too long.
func retry[T any](ctx context.Context, c *copier, try func() (T, error)) (T, error) {
	for delay := firstDelay; ; delay *= 2 {
		result, err := try()
		switch {
		case ctx.Err() != nil && err != nil:
			return result, ctx.Err()
		case !isTransient(err) || !c.source.answered:
			return result, err
		case delay > lastDelay:
			return result, errors.New(dial.Explain(err).Error()) // An outer retry must not begin again.
		}
		c.note("%v; trying again in %v", dial.Explain(err), delay)
		if !pause.For(ctx, delay) {
			return result, ctx.Err()
		}
	}
}
