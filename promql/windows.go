package promql

import (
	"sort"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// A window is a selector with the stretch of time that it looks at from each step.
type window struct {
	selector *parser.VectorSelector
	length   int64
	grid     grid
}

func (*planner) matrixWindow(e *parser.MatrixSelector, g grid) window {
	return window{e.VectorSelector.(*parser.VectorSelector), e.Range.Milliseconds(), g}
}

// at returns the span that was asked for at a step.
func (w window) at(step int) downsample.Span {
	end := w.grid.at(step)
	if w.selector.Timestamp != nil {
		end = min(max(*w.selector.Timestamp, -2*maxTime), 2*maxTime)
	}
	end -= w.selector.OriginalOffset.Milliseconds()
	return downsample.Span{Lo: end - w.length, Hi: end}
}

// extent returns the span of all steps.
func (w window) extent() downsample.Span {
	if w.grid.n == 0 {
		return downsample.Span{}
	}
	return w.at(0).Hull(w.at(w.grid.n - 1))
}

// reach returns the span of all steps once their edges have moved to whole rows or hours.
func (w window) reach() downsample.Span {
	reach := w.extent().Widen(downsample.Hour)
	reach.Lo -= downsample.Hour
	return reach
}

// A resolution is how finely a series is stored, and what is asked of it.
type resolution struct {
	// granularity is that of rows of events, and 1 for raw samples.
	granularity int64
	// rolledThrough is the hour up to which only rollups are left.
	rolledThrough int64
	function      *function
}

// windows are a window's spans at one resolution.
//
// For events, both edges move up to the granularity and cover one row at least.
// An edge where only rollups are left then moves down to the hour, and the window
// covers one hour at least. Functions scale their results to the span asked for.
type windows struct {
	resolution
	asked, used []downsample.Span
	// The first so many steps reach back to where only rollups are left.
	hourly int
	plan   *downsample.Plan
}

// resolve works out a window's spans.
func (w window) resolve(r resolution) *windows {
	f := r.function
	ws := &windows{resolution: r, asked: make([]downsample.Span, w.grid.n)}
	for step := range ws.asked {
		span := w.at(step)
		if r.granularity > 1 {
			span.Hi = downsample.Ceil(span.Hi, r.granularity)
			span.Lo = min(downsample.Ceil(span.Lo, r.granularity), span.Hi-r.granularity)
		}
		if ws.asked[step] = span; span.Lo < r.rolledThrough {
			ws.hourly = step + 1
		}
	}
	if ws.used = ws.asked; ws.hourly == 0 {
		ws.plan = downsample.NewPlan(ws.used, f.Demand, r.rolledThrough)
		return ws
	}

	ws.used = append(make([]downsample.Span, 0, len(ws.asked)+ws.hourly), ws.asked...)
	var next []downsample.Span
	for step, span := range ws.asked[:ws.hourly] {
		if span.Hi <= r.rolledThrough {
			span.Hi = downsample.Floor(span.Hi, downsample.Hour)
		}
		lastHour := min(span.Hi, r.rolledThrough) - downsample.Hour
		if span.Lo = min(downsample.Floor(span.Lo, downsample.Hour), lastHour); f.lastHourOnly {
			// The last hour must be a row of its own, and may hold only one of two samples.
			span.Lo, next = max(span.Lo, lastHour-downsample.Hour), append(next, downsample.Span{Lo: lastHour, Hi: span.Hi})
		}
		if ws.used[step] = span; span.Hi < ws.asked[step].Hi {
			next = append(next, hourAfter(span))
		}
	}
	ws.plan = downsample.NewPlan(append(ws.used, next...), f.Demand, r.rolledThrough)
	return ws
}

func hourAfter(s downsample.Span) downsample.Span {
	return downsample.Span{Lo: s.Hi, Hi: s.Hi + downsample.Hour}
}

// A layout is where the windows fall among a series' rows. It depends on their
// times and counts alone, so the series of one target share it.
type layout struct {
	windows       *windows
	firstT, lastT []int64
	counts        []float64

	// These have an entry for each window that holds any rows.
	steps []int32
	runs  []downsample.Run
	spans []downsample.Span
	// merged has each window's times and count.
	merged downsample.Rows
	// stretches is filled by the functions that extrapolate.
	stretches []stretch
}

// fit finds the windows among a series' rows, and reports whether that is news.
// The selection's first sample is at begins.
func (l *layout) fit(ws *windows, rows *downsample.Rows, f *function, begins int64) bool {
	counts := rows.Column(downsample.Count)
	if l.windows == ws && downsample.Identical(l.lastT, rows.LastT) && downsample.Identical(l.firstT, rows.FirstT) && downsample.Identical(l.counts, counts) {
		return false
	}
	l.windows, l.counts = ws, append(l.counts[:0], counts...)
	l.firstT, l.lastT = append(l.firstT[:0], rows.FirstT...), append(l.lastT[:0], rows.LastT...)

	times := rows.LastT
	first := sort.Search(len(ws.used), func(step int) bool { return ws.used[step].Hi >= times[0]-downsample.Hour })
	most := len(ws.used) - first
	steps, runs, spans := codec.Resize(l.steps, most), codec.Resize(l.runs, most), codec.Resize(l.spans, most)
	// A window's edge passes only a few rows at each step, since the rows between edges come merged.
	lo, hi, k := 0, 0, 0
	for step := first; step < len(ws.used) && lo < len(times); step++ {
		span := ws.used[step]
		for lo < len(times) && times[lo] <= span.Lo {
			lo++
		}
		for hi < len(times) && times[hi] <= span.Hi {
			hi++
		}
		run := downsample.Run{Lo: int32(lo), Hi: int32(hi)}
		if step < ws.hourly && borrowsNextHour(rows, run, span, ws.asked[step], f, begins) {
			span = hourAfter(span)
			run = downsample.Run{Lo: run.Hi, Hi: int32(downsample.Seek(times, hi, span.Hi))}
		}
		if run.Lo < run.Hi {
			steps[k], runs[k], spans[k] = int32(step), run, span
			k++
		}
	}
	l.steps, l.runs, l.spans, l.stretches = steps[:k], runs[:k], spans[:k], l.stretches[:0]
	return true
}

// borrowsNextHour reports whether rounding a window down has left a hole where a series
// begins, which its first hour can fill. That hour then shows twice. So a sum or a count
// never borrows, and a rate only before the selection has any value that it could add to.
func borrowsNextHour(rows *downsample.Rows, run downsample.Run, used, asked downsample.Span, f *function, begins int64) bool {
	switch {
	case used.Hi == asked.Hi || int(run.Hi) == rows.Len() || rows.Starts()[run.Hi] > asked.Hi:
		return false
	case f.isInstant:
		return run.Lo == run.Hi
	}
	return !f.scales && asked.Hi-asked.Lo <= downsample.Hour && used.Hi <= begins && (run.Lo == run.Hi || f.needsTwo)
}

// scale returns how much longer the span asked for is than the one that window k uses.
func (l *layout) scale(k int) float64 {
	asked := l.windows.asked[l.steps[k]]
	return float64(asked.Hi-asked.Lo) / float64(l.spans[k].Hi-l.spans[k].Lo)
}

// hourlyWindows returns how many of the layout's windows reach back to where only rollups are left.
func (l *layout) hourlyWindows() int {
	k := 0
	for k < len(l.steps) && int(l.steps[k]) < l.windows.hourly {
		k++
	}
	return k
}
