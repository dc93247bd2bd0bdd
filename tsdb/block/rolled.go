package block

import (
	"cmp"
	"slices"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// A rolledPart is some hourly rows of one series, with their thinned histograms.
type rolledPart struct {
	hourly  downsample.Rollup
	thinned raw.Samples
}

// AddRolled adds hourly rows, and thinned histograms, whose fine rows expired through the given hour.
func (w *Writer) AddRolled(hourly *downsample.Rollup, thinned *raw.Samples, through int64) {
	expired := downsample.Span{Lo: downsample.Never, Hi: through}
	part := w.nextRolled()
	part.hourly.Append(hourly, expired.Run(hourly.LastT))
	part.thinned.Append(thinned, expired.Run(thinned.T))
	w.life.RolledThrough = max(w.life.RolledThrough, through)
}

// nextRolled returns an empty part, in the space of an earlier series' if there is any.
func (w *Writer) nextRolled() *rolledPart {
	w.rolled = slices.Grow(w.rolled, 1)[:len(w.rolled)+1]
	part := &w.rolled[len(w.rolled)-1]
	part.hourly.ResetFor(w.series.Fold)
	part.thinned.Reset()
	return part
}

// Clash returns, after End, the end of an hour in which samples of the series were left
// out because they lay among others that are only a rollup, or 0.
func (w *Writer) Clash() int64 { return w.clash }

// A partRow is a row of one of the rolled parts.
type partRow struct {
	downsample.Span
	part, row int32
}

// joinRolled adds the rolled parts to the rows that were made of fine ones.
func (w *Writer) joinRolled() {
	fresh := w.nextRolled()
	fresh.hourly, fresh.thinned, w.hourly, w.thinned = w.hourly, w.thinned, fresh.hourly, fresh.thinned
	var rows []partRow
	for i := range w.rolled {
		hourly := &w.rolled[i].hourly
		for row := range hourly.Len() {
			rows = append(rows, partRow{downsample.Closed(hourly.FirstT[row], hourly.LastT[row]), int32(i), int32(row)})
		}
	}
	// Rows of events simply add up.
	if w.series.Fold == nil {
		rows = w.disjoint(rows)
	}
	for _, r := range rows {
		part := &w.rolled[r.part]
		w.hourly.Append(&part.hourly, downsample.Run{Lo: r.row, Hi: r.row + 1})
		if part.thinned.Len() > 0 {
			w.thinned.Append(&part.thinned, r.Run(part.thinned.T))
		}
	}
}

// disjoint returns rows in time order, and so that none overlap, which only an import
// makes them do. A row cannot be un-merged, so a newer one replaces it only by covering it.
func (w *Writer) disjoint(rows []partRow) []partRow {
	slices.SortFunc(rows, func(a, b partRow) int { return cmp.Or(cmp.Compare(a.Lo, b.Lo), cmp.Compare(b.Hi, a.Hi)) })
	kept := rows[:0]
	for _, r := range rows {
		last := len(kept) - 1
		if last < 0 || kept[last].Hi <= r.Lo {
			kept = append(kept, r)
			continue
		}
		older, newer := kept[last], r
		if older.part > newer.part {
			older, newer = newer, older
		}
		// A file that begins on the hour has one sample of the hour before, which is no mistake.
		isEdge := newer.Hi-newer.Lo == 1 && newer.Hi%downsample.Hour == 0
		if kept[last] = older; newer.Hull(older.Span) == newer.Span {
			kept[last] = newer
		} else if !isEdge {
			w.clash = downsample.Ceil(r.Hi, downsample.Hour)
		}
	}
	return kept
}
