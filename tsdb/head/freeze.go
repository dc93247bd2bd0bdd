package head

import "math"

// A frozenPage is what readers need of a page. Its spans are counted from the start of the head's.
type frozenPage [seriesPerPage]struct {
	Stream
	lo, hi uint32
}

// Freeze halves the memory that a head takes for each series, which matters because it
// is sealed beside a new head of the same series. No sample may be added afterwards.
func (h *Head) Freeze() {
	if h.span.Hi-h.span.Lo > math.MaxUint32 || h.frozen != nil {
		return
	}
	all := make([]*frozenPage, len(h.pages))
	for i, page := range h.pages {
		if page == nil {
			continue
		}
		frozen := new(frozenPage)
		for j := range page {
			if s, to := &page[j], &frozen[j]; s.first != 0 {
				span := s.span()
				to.Stream, to.lo, to.hi = s.Stream, uint32(span.Lo-h.span.Lo), uint32(span.Hi-h.span.Lo)
			}
		}
		h.mu.Lock()
		h.frozen, h.pages[i], all[i] = all, nil, frozen
		h.mu.Unlock()
	}
}
