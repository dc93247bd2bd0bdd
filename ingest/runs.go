package ingest

import "github.com/rollcall-tsdb/rollcall/tsdb"

// maxRunEntries is how many entries a RunQueue holds.
const maxRunEntries = 1024

// A RunQueue is a [Queue] for files that give a series' samples one after another, an entry each. A new
// series is known only once its batch has committed, so each of them would be decoded; here a run is, once.
type RunQueue[Entry any] struct {
	runs    *Queue[run]
	decoder Decoder[Entry]
	entries []Entry
	// The open run begins at start.
	start int
	alias tsdb.Alias
}

type run struct{ lo, hi int }

// NewRunQueue returns a RunQueue through which d writes to w.
func NewRunQueue[Entry any](w *Writer, d Decoder[Entry]) *RunQueue[Entry] {
	q := &RunQueue[Entry]{decoder: d}
	q.runs = NewQueue[run](w, runDecoder[Entry]{q})
	return q
}

// Push is as for a Queue.
func (q *RunQueue[Entry]) Push(alias tsdb.Alias, e Entry) {
	if alias != q.alias || alias == (tsdb.Alias{}) {
		q.endRun()
	}
	if q.alias, q.entries = alias, append(q.entries, e); len(q.entries) == maxRunEntries {
		q.Flush()
	}
}

func (q *RunQueue[Entry]) endRun() {
	if q.start < len(q.entries) {
		q.runs.Push(q.alias, run{q.start, len(q.entries)})
		q.start = len(q.entries)
	}
}

// Flush writes the queued entries.
func (q *RunQueue[Entry]) Flush() {
	q.endRun()
	q.runs.Flush()
	q.entries, q.start = q.entries[:0], 0
}

type runDecoder[Entry any] struct{ *RunQueue[Entry] }

func (d runDecoder[Entry]) Labels(r *run, ls *Labels) error {
	return d.decoder.Labels(&d.entries[r.lo], ls)
}

func (d runDecoder[Entry]) Write(r *run) {
	for i := r.lo; i < r.hi; i++ {
		d.decoder.Write(&d.entries[i])
	}
}
