package view

import (
	"fmt"

	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// A Gap is a span in which damage has made data unreadable.
type Gap struct { //nolint:errname // it is an error only in order to be a warning
	Span  downsample.Span
	Cause string
}

func (g Gap) Error() string {
	return fmt.Sprintf("data from %s to %s may be missing from this answer, because a damaged file was set aside: %s",
		downsample.FormatSecond(max(g.Span.Lo+1, 0)), downsample.FormatSecond(g.Span.Hi), g.Cause)
}

// WarnOfGaps adds a warning for each gap that overlaps a span.
func (s *Snapshot) WarnOfGaps(notes *annotations.Annotations, span downsample.Span) {
	for _, gap := range s.Gaps {
		if gap.Span.Overlaps(span) {
			notes.Add(gap)
		}
	}
}

// refuseGaps is for answers that have no place for a warning, and that another store would take for whole.
func (s *Snapshot) refuseGaps(span downsample.Span) error {
	for _, gap := range s.Gaps {
		if gap.Span.Overlaps(span) {
			return fmt.Errorf("%w: %w; ask for another period, or accept the loss with POST /v1/admin/accept-damage", codec.ErrCorrupt, gap)
		}
	}
	return nil
}
