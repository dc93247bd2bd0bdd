package promql

import (
	"sync"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A dashboard sends many small queries with the same steps, about the series of one target.
// Planning each afresh, into fresh buffers, would cost more than reading its samples.

var idleScanners = sync.Pool{New: func() any { return &scanner{reader: new(view.Reader)} }}

// maxUses keeps the buffers of one large scan from staying for good.
const maxUses = 64

// retire keeps a scanner's space for another scan, and its layout if that depends on nothing but windows and times.
func (s *scanner) retire() {
	if s.uses == maxUses {
		return
	}
	if ws := s.layout.windows; ws != nil && ws.hourly > 0 {
		s.layout.windows = nil
	}
	s.reader.Detach()
	*s = scanner{reader: s.reader, layout: s.layout, merged: s.merged, finished: s.finished, laid: s.laid, arrays: s.arrays, uses: s.uses + 1}
	idleScanners.Put(s)
}

// These bound the memory of recent windows to about 6 MB.
const maxRecentWindows, maxRecentSteps = 32, 2000

// recentWindows remembers windows, which never change once resolved. The zero value is ready.
type recentWindows struct {
	mu    sync.Mutex
	known map[windowsKey]*windows
}

// A windowsKey is all that windows are made from. Steps are even, so the first and the last span tell all.
type windowsKey struct {
	resolution
	first, last downsample.Span
	steps       int
}

func (c *recentWindows) resolve(w window, r resolution) *windows {
	if w.grid.n > maxRecentSteps {
		return w.resolve(r)
	}
	key := windowsKey{r, w.at(0), w.at(w.grid.n - 1), w.grid.n}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known[key] == nil {
		if c.known == nil || len(c.known) == maxRecentWindows {
			c.known = map[windowsKey]*windows{}
		}
		c.known[key] = w.resolve(r)
	}
	return c.known[key]
}
