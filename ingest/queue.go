package ingest

import "github.com/rollcall-tsdb/rollcall/tsdb"

// A Decoder reads the entries of one format. An entry is a series with its
// samples, located in the request but not yet parsed.
type Decoder[Entry any] interface {
	// Labels adds the entry's labels to ls. It is not called for a known
	// series. An error, which must not quote a label's value, refuses the series.
	Labels(e *Entry, ls *Labels) error
	// Write gives the entry's samples to the Writer, whose current series is now the entry's.
	Write(e *Entry)
}

// queueLength is enough to spread the cost of the database's lock and to let
// cache misses overlap, while the entries' bytes are still in the cache.
const queueLength = 128

// Queue holds entries back so that their series are looked up together, then
// has them written in the order they came. Flush it before a commit.
type Queue[Entry any] struct {
	writer  *Writer
	decoder Decoder[Entry]
	n       int
	entries [queueLength]Entry
	aliases [queueLength]tsdb.Alias
	refs    [queueLength]tsdb.Ref
	origins [queueLength]origin
}

// NewQueue returns a Queue through which d writes to w.
func NewQueue[Entry any](w *Writer, d Decoder[Entry]) *Queue[Entry] {
	return &Queue[Entry]{writer: w, decoder: d}
}

// Push queues an entry. The alias comes from [Writer.Hash]; with the zero
// alias the labels are decoded every time.
func (q *Queue[Entry]) Push(alias tsdb.Alias, e Entry) {
	q.aliases[q.n], q.entries[q.n] = alias, e
	if q.n++; q.n == queueLength {
		q.Flush()
	}
}

// Flush writes the queued entries.
func (q *Queue[Entry]) Flush() {
	if q.n == 0 {
		return
	}
	w := q.writer
	w.batch.Lookup(q.aliases[:q.n], q.refs[:q.n])
	followsTargets := w.pin().followsTargets()
	if followsTargets {
		w.knownOrigins(q.aliases[:q.n], q.refs[:q.n], q.origins[:q.n])
	}
	for i, ref := range q.refs[:q.n] {
		if w.current = (series{ref: ref}); followsTargets {
			w.current.follow(q.origins[i])
		}
		if ref == tsdb.NoRef {
			w.labels = w.labels[:0]
			w.identify(q.aliases[i], q.decoder.Labels(&q.entries[i], &w.labels))
		} else if w.source.alwaysEvents {
			w.resumeEvents()
		}
		q.decoder.Write(&q.entries[i])
	}
	w.current, q.n = series{}, 0
}
