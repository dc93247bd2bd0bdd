package ingest

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/metadata"
	"github.com/prometheus/prometheus/model/value"
	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/tsdb"
)

var errHistogramEvent = errors.New("a rule makes this series events, and a native histogram cannot be one")

// Writer gathers one batch at a time. Samples go to its current series, which
// a [Queue] sets. It is for one goroutine, and allocates nothing once warm.
type Writer struct {
	in      *Ingester
	source  *source
	batch   *tsdb.Batch
	current series
	labels  Labels // of the current series, unless it was known
	event   event  // of the current series, if it is folded
	result  Result
}

// series is the state of the series being written. Its zero value is no series.
type series struct {
	ref       tsdb.Ref
	folded    bool
	named     bool  // one of Result.Reasons is about it
	malformed error // if set, every sample is refused with it
}

// NewWriter returns a Writer for series spelled in format f. Reuse it.
func (in *Ingester) NewWriter(f Format) *Writer {
	return &Writer{in: in, source: &in.sources[f], batch: in.db.NewBatch(), event: event{key: in.db.SketchKey()}}
}

// Hash returns the alias of a spelling: bytes that decide a series' labels and
// hold nothing that changes from sample to sample.
func (w *Writer) Hash(spelling []byte) tsdb.Alias {
	return xxh3.Hash128Seed(spelling, w.source.seed)
}

// identify makes w.labels, which decoded with the given error, the current series.
func (w *Writer) identify(alias tsdb.Alias, err error) {
	if err == nil {
		err = w.labels.normalizeSeries(w.source.mergeRepeats)
	}
	if err != nil {
		w.current = series{malformed: err}
		return
	}
	r := w.in.rules.first(w.labels)
	if r == nil {
		w.current = series{ref: w.batch.Series(alias, w.labels)}
		return
	}
	w.event.fold(r, w.labels)
	w.current = series{ref: w.batch.EventSeries(w.event.kept, r.fold), folded: true}
}

// Add writes a sample; start is its start time, or 0. An error says why it was
// refused, and is already counted in the Result.
func (w *Writer) Add(start, t int64, v float64) error {
	var err error
	switch s := &w.current; {
	case s.malformed != nil:
		err = s.malformed
	case s.folded:
		if !value.IsStaleNaN(v) {
			err = w.batch.AddEvent(s.ref, t, v, w.event.hashesFor(v))
		}
	case start == 0:
		err = w.batch.Add(s.ref, t, v)
	default:
		err = w.batch.AddWithStart(s.ref, start, t, v)
	}
	w.tally(&w.result.Samples, err)
	return err
}

// AddHistogram writes a native histogram, or counts it as refused.
func (w *Writer) AddHistogram(start, t int64, h tsdb.Histogram) {
	var err error
	switch s := &w.current; {
	case s.malformed != nil:
		err = s.malformed
	case !s.folded:
		err = w.batch.AddHistogram(s.ref, start, t, h)
	case !isStale(h):
		err = errHistogramEvent
	}
	w.tally(&w.result.Histograms, err)
}

func isStale(h tsdb.Histogram) bool {
	if h.Int != nil {
		return value.IsStaleNaN(h.Int.Sum)
	}
	return value.IsStaleNaN(h.Float.Sum)
}

// AddExemplar writes an exemplar, or counts it as refused. That of a folded
// series is accepted and dropped, since it describes what the rule is to forget.
func (w *Writer) AddExemplar(t int64, v float64, ls Labels) {
	err := w.current.malformed
	if err == nil && !w.current.folded {
		if err = ls.normalizeExemplar(); err == nil {
			err = w.batch.AddExemplar(w.current.ref, t, v, ls)
		}
		if err != nil {
			err = fmt.Errorf("exemplar: %w", err)
		}
	}
	w.tally(&w.result.Exemplars, err)
}

func (w *Writer) tally(accepted *int, err error) {
	if err != nil {
		w.Refuse(err)
		return
	}
	*accepted++
}

// SetMetadata describes a metric family, or counts the description as refused.
// It needs no current series.
func (w *Writer) SetMetadata(family []byte, kind model.MetricType, help, unit []byte) {
	if len(family) == 0 {
		w.RefuseInput(errors.New("metadata has no metric name"))
		return
	}
	for _, text := range [...][]byte{family, help, unit} {
		if len(text) > MaxValueBytes || !utf8.Valid(text) {
			w.RefuseInput(fmt.Errorf("metadata of %s is not valid UTF-8 of at most %d bytes", quote(family), MaxValueBytes))
			return
		}
	}
	w.batch.SetMetadata(view(family), metadata.Metadata{Type: kind, Help: view(help), Unit: view(unit)})
}

// Commit makes the batch durable and visible, and starts the next. After an
// error the batch is gone and should be sent again.
func (w *Writer) Commit() (Result, error) { return w.finish(w.batch.Commit()) }

// CommitUnsynced is Commit without the wait for the disk.
func (w *Writer) CommitUnsynced() (Result, error) { return w.finish(w.batch.CommitUnsynced()) }

func (w *Writer) finish(err error) (Result, error) {
	result, src := w.result, w.source
	w.Reset()
	if err != nil {
		w.logFailure(err)
		return Result{}, err
	}
	src.stored.Add(float64(result.Samples + result.Histograms))
	if result.Refused > 0 {
		src.refused.Add(float64(result.Refused))
		src.logRefusal.Do(func() {
			w.in.logger.Warn("Refused part of a write", "protocol", src.protocol, "refused", result.Refused, "first", result.Reasons[0])
		})
	}
	return result, nil
}

func (w *Writer) logFailure(err error) {
	w.source.logFailure.Do(func() { w.in.logger.Warn("A write failed", "protocol", w.source.protocol, "err", err) })
}

// Reset drops the batch.
func (w *Writer) Reset() {
	w.batch.Reset()
	w.result = Result{}
}
