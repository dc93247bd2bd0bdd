package tsdb

import (
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// So many receipts are kept, besides those that keep a file from counting twice.
const maxReceipts = 100

// A Receipt tells of an import that has been committed.
type Receipt struct {
	ID   uint64 `json:"id"`
	Name string `json:"name"`
	// At is the time of the commit.
	At      int64 `json:"at"`
	Replace bool  `json:"replace,omitempty"`
	// Span holds all that was stored, and Rows counts its samples, exemplars and fine rows of events.
	Span downsample.Span `json:"span"`
	Rows int64           `json:"rows"`
	// EventFiles are those of its files that would count again if they were stored again.
	EventFiles []EventFile `json:"event_files,omitempty"`
	// Replaced are the periods that it took the place of. Only Commit's own receipt has them.
	Replaced []Period `json:"-"`
}

// Add counts in what another store has committed of the same import.
func (r *Receipt) Add(part Receipt) {
	r.Rows, r.Span = r.Rows+part.Rows, r.Span.Hull(part.Span)
}

// An EventFile is an imported file with events in it.
type EventFile struct {
	Digest string `json:"digest"`
	// Periods are those of its events.
	Periods []Period `json:"periods"`
}

// A Period is a span of one metric, in the times at which its samples and events were sent.
type Period struct {
	Metric string          `json:"metric"`
	Span   downsample.Span `json:"span"`
}

// Imports returns the receipts of recent imports, and of all with events, oldest first.
func (db *DB) Imports() []Receipt { return slices.Clone(db.listed().Imports) }

func hasImported(receipts []Receipt, digest string) bool {
	return slices.ContainsFunc(receipts, func(r Receipt) bool {
		return slices.ContainsFunc(r.EventFiles, func(f EventFile) bool { return f.Digest == digest })
	})
}

func withReceipt(receipts []Receipt, r Receipt) []Receipt {
	old := max(0, len(receipts)+1-maxReceipts)
	needed := slices.DeleteFunc(slices.Clone(receipts[:old]), func(r Receipt) bool { return len(r.EventFiles) == 0 })
	r.Replaced = nil
	return slices.Concat(needed, receipts[old:], []Receipt{r})
}

// forgetDeleted lets the files be imported again all of whose events have been deleted.
func forgetDeleted(m *manifest, tombstones []view.Tombstone) []Receipt {
	isDeleted := func(p Period) bool {
		// Where rows may have been rolled up, only whole hours go.
		rows := downsample.Span{Lo: p.Span.Lo + 1, Hi: p.Span.Hi + 1}
		if slices.ContainsFunc(m.Blocks, func(b block.Meta) bool { return b.RolledThrough > rows.Lo }) {
			rows = rows.Widen(downsample.Hour)
		}
		sent := downsample.Closed(rows.Lo, rows.Hi-1)
		return slices.ContainsFunc(tombstones, func(t view.Tombstone) bool {
			spares := func(m *labels.Matcher) bool { return m.Name != model.MetricNameLabel || !m.Matches(p.Metric) }
			return t.Span.Hull(sent) == t.Span && !slices.ContainsFunc(t.Match, spares)
		})
	}
	receipts := slices.Clone(m.Imports)
	for i := range receipts {
		files := slices.Clone(receipts[i].EventFiles)
		for j := range files {
			files[j].Periods = slices.DeleteFunc(slices.Clone(files[j].Periods), isDeleted)
		}
		receipts[i].EventFiles = slices.DeleteFunc(files, func(f EventFile) bool { return len(f.Periods) == 0 })
	}
	return receipts
}
