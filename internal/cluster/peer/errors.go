package peer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// ErrAway marks a call that failed for want of an owner. Soon there will be one again.
var ErrAway = fmt.Errorf("%w", tsdb.ErrUnavailable)

// kinds are the errors that callers tell apart. Their places cross the wire, so new ones go last.
var kinds = [...]error{
	tsdb.ErrUnavailable, tsdb.ErrBadMatcher, tsdb.ErrCorrupt, tsdb.ErrClash, view.ErrTooLarge,
	promql.ErrBadQuery, promql.ErrBusy, context.DeadlineExceeded, ErrAway,
}

const (
	kindsTrailer = "rollcall-kinds"
	textTrailer  = "rollcall-error-bin"
	maxErrorText = 8 << 10
)

// A remoteError is one that another node has ended a call with.
type remoteError struct {
	text  string
	kinds []error
}

func (e remoteError) Error() string   { return e.text }
func (e remoteError) Unwrap() []error { return e.kinds }

func trailerOf(err error) metadata.MD {
	text := err.Error()
	trailer := metadata.Pairs(textTrailer, strings.ToValidUTF8(text[:min(len(text), maxErrorText)], ""))
	for place, kind := range kinds {
		if errors.Is(err, kind) {
			trailer.Append(kindsTrailer, strconv.Itoa(place))
		}
	}
	return trailer
}

// errorIn returns nil if the trailer has none.
func errorIn(trailer metadata.MD) error {
	text := trailer.Get(textTrailer)
	if len(text) == 0 {
		return nil
	}
	err := remoteError{text: text[0]}
	for _, spelled := range trailer.Get(kindsTrailer) {
		if place, bad := strconv.ParseUint(spelled, 10, 8); bad == nil && int(place) < len(kinds) {
			err.kinds = append(err.kinds, kinds[place])
		}
	}
	return err
}
