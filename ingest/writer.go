package ingest

import (
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/metadata"
	"github.com/prometheus/prometheus/model/value"
	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

var errHistogramFolded = errors.New("a rule applies to this series, and rules take no native histograms")

// Writer gathers one batch at a time. Samples go to its current series, which
// a [Queue] sets. It is for one goroutine, and allocates nothing once warm.
type Writer struct {
	in      *Ingester
	format  Format
	source  *source
	policy  *policy // of the batch, once it has begun
	began   int64
	batch   *tsdb.Batch
	relay   *relay // nil but in a cluster
	current series
	labels  Labels // of the current series, unless it was known
	event   event  // of the current series, if it is folded
	result  Result

	// These wait for the commit.
	pending     []pending
	hashes      []uint64
	counters    []counterSample
	rows        []tsdb.Row
	plainInputs []ledger.Key // new plain series, which may have been counters' inputs
	once        [][]byte
	onceEnds    []int
	requests    requests
	touched     map[target]struct{}
	lastTouched [2]target
	decider     func(*ledger.Ledger) error

	scratch []byte
	texts   [][]byte
}

// series is the state of the series being written. Its zero value is no series.
type series struct {
	ref tsdb.Ref
	// special is set if its samples do not simply go into the batch.
	special   bool
	folded    bool  // by a rule of any kind
	named     bool  // one of Result.Reasons is about it
	malformed error // if set, every sample is refused with it
	origin    origin
}

func (s *series) follow(o origin) {
	s.origin, s.special = o, s.special || o.pair != nil || o.witness != nil
}

// NewWriter returns a Writer for series spelled in format f. Reuse it.
func (in *Ingester) NewWriter(f Format) *Writer {
	w := &Writer{
		in: in, format: f, source: &in.sources[f], batch: in.db.NewBatch(), relay: newRelay(in.shards),
		event: event{key: in.db.SketchKey()}, touched: map[target]struct{}{},
	}
	w.decider = w.decide
	return w
}

// pin returns the batch's policy.
func (w *Writer) pin() *policy {
	if w.policy == nil {
		w.begin()
	}
	return w.policy
}

func (w *Writer) begin() {
	if w.policy = w.in.policy.Load(); w.policy.followsTargets() {
		now := time.Now()
		w.began = now.UnixMilli()
		w.in.targets.age(now, w.in.db.Limits().Series)
	}
}

// Hash returns the alias of a spelling: bytes that decide a series' labels and
// hold nothing that changes from sample to sample.
func (w *Writer) Hash(spelling []byte) tsdb.Alias {
	return xxh3.Hash128Seed(spelling, w.pin().seeds[w.format])
}

// identify makes w.labels, which decoded with the given error, the current series.
func (w *Writer) identify(alias tsdb.Alias, err error) {
	if err == nil {
		err = w.labels.normalizeSeries(w.source.mergeRepeats)
	}
	if w.current = (series{malformed: err, special: err != nil}); err != nil {
		return
	}
	if w.policy.followsTargets() {
		w.current.follow(w.findOrigin())
		w.noteOrigin(w.current.origin)
	}
	r := w.policy.rules.first(w.labels)
	if r == nil && w.source.alwaysEvents {
		r = w.policy.plainEvents
	}
	if r != nil {
		// Where nothing is folded, spellings are as few as series.
		if w.applyRule(r); r == w.policy.plainEvents && !w.policy.followsTargets() {
			w.batch.SetAlias(w.current.ref, alias)
		}
		return
	}
	if w.policy.followsCounters {
		w.plainInputs = append(w.plainInputs, w.labelsKey(keyInput, w.labels))
	}
	if w.current.ref = w.batch.Series(alias, w.labels); w.policy.followsTargets() && alias != (tsdb.Alias{}) && !w.current.ref.IsRefused() {
		w.rememberOrigin(alias, w.current.origin)
	}
}

// resumeEvents makes the current series, which is known, one of events under no rule.
func (w *Writer) resumeEvents() {
	r, e := w.policy.plainEvents, &w.event
	w.current.folded, w.current.special = true, true
	e.rule, e.hashes, e.pending = r, e.hashes[:0], pending{rule: r, ref: w.current.ref}
}

func (w *Writer) applyRule(r *rule) {
	s, e := &w.current, &w.event
	e.fold(r, w.labels)
	s.folded, s.special = true, true
	if r.fold.Kind == downsample.KindLatest {
		s.ref = w.batch.Series(tsdb.Alias{}, e.kept)
		e.version, s.malformed = appendVersion(e.version[:0], r.version, w.labels.get(r.version))
		return
	}
	s.ref = w.batch.EventSeries(e.kept, r.fold)
	e.pending = pending{rule: r, ref: s.ref}
	if r.fold.Kind == downsample.KindCounter {
		idle := w.batch.EventSeries(e.kept, r.idle)
		s.ref = s.ref.Beside(idle)
		e.pending.ref, e.pending.key = s.ref, w.labelsKey(keyInput, w.labels)
		e.counter = counterSample{witness: s.origin.witness, idle: idle.Beside(s.ref), idleKey: w.labelsKey(keyIdle, e.kept)}
	} else if id := w.labels.get(r.id); len(id) > 0 {
		e.pending.key = w.key(keyID, w.labels.get(view(metricNameLabel)), id)
	}
}

// Add writes a sample; start is its start time, or 0. An error says why it was
// refused, and is already counted in the Result.
func (w *Writer) Add(start, t int64, v float64) error {
	var err error
	if s := &w.current; !s.special && start == 0 {
		err = w.batch.Add(s.ref, t, v)
	} else {
		err = w.addSpecial(start, t, v)
	}
	w.tally(&w.result.Samples, err)
	return err
}

// AddMany is Add for samples that have no start times.
func (w *Writer) AddMany(times []int64, values []float64) {
	added := 0
	if !w.current.special {
		added = w.batch.AddMany(w.current.ref, times, values)
		w.result.Samples += added
	}
	for i := added; i < len(times); i++ {
		_ = w.Add(0, times[i], values[i]) // it is counted
	}
}

func (w *Writer) addSpecial(start, t int64, v float64) error {
	keep, err := w.admit(t, v)
	switch s := &w.current; {
	case !keep:
		return err
	case !s.folded:
		return w.batch.AddWithStart(s.ref, start, t, v)
	case w.event.rule.fold.Kind == downsample.KindLatest:
		return w.batch.AddVersioned(s.ref, t, v, w.event.version)
	case value.IsStaleNaN(v):
		return nil
	}
	return w.hold(start, t, v)
}

// AddHistogram writes a native histogram, or counts it as refused.
func (w *Writer) AddHistogram(start, t int64, h tsdb.Histogram) {
	keep, err := w.admit(t, h.Value())
	switch {
	case !keep:
	case !w.current.folded:
		err = w.batch.AddHistogram(w.current.ref, start, t, h)
	case !value.IsStaleNaN(h.Value()):
		err = errHistogramFolded
	}
	w.tally(&w.result.Histograms, err)
}

// AddExemplar writes an exemplar, or counts it as refused. That of a folded
// series is accepted and dropped, since it describes what the rule is to forget; so is a standby's.
func (w *Writer) AddExemplar(t int64, v float64, ls Labels) {
	err := w.current.malformed
	if o := &w.current.origin; err == nil && !w.current.folded && (o.pair == nil || o.pair.follows(o.replica)) {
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
// error it should be sent again, though if the disk failed it may have been stored.
func (w *Writer) Commit() (Result, error) { return w.commit((*tsdb.Batch).Commit) }

// CommitUnsynced is Commit without the wait for the disk.
func (w *Writer) CommitUnsynced() (Result, error) { return w.commit((*tsdb.Batch).CommitUnsynced) }

func (w *Writer) commit(commit func(*tsdb.Batch) error) (Result, error) {
	var err error
	if w.findRequests(); w.relay != nil {
		err = w.forward()
	} else {
		err = w.store(commit)
	}
	result, src := w.result, w.source
	w.Reset()
	if err != nil {
		w.logFailure(err)
		return Result{}, err
	}
	src.stored.Add(float64(result.Samples + result.Histograms))
	src.duplicates.Add(float64(result.Duplicates))
	src.standby.Add(float64(result.Standby))
	if result.Refused > 0 {
		src.refused.Add(float64(result.Refused))
		src.overBudget.Add(float64(result.OverBudget))
		src.recent.add(result.Refused, result.Reasons)
		src.logRefusal.Do(func() {
			w.in.logger.Warn("Refused part of a write", "protocol", src.protocol, "refused", result.Refused, "first", result.Reasons[0])
		})
	}
	return result, nil
}

func (w *Writer) store(commit func(*tsdb.Batch) error) error {
	if len(w.pending)+len(w.plainInputs)+len(w.touched)+w.result.Standby > 0 {
		w.batch.Decide(w.decider)
	}
	return commit(w.batch)
}

func (w *Writer) logFailure(err error) {
	w.source.recent.add(0, []string{err.Error()})
	w.source.logFailure.Do(func() { w.in.logger.Warn("A write failed", "protocol", w.source.protocol, "err", err) })
}

// Reset drops the batch.
func (w *Writer) Reset() {
	w.batch.Reset()
	w.result, w.policy, w.lastTouched = Result{}, nil, [2]target{}
	clear(w.touched)
	clear(w.once)
	if w.requests = (requests{keys: w.requests.keys[:0]}); w.relay != nil {
		w.relay.reset()
	}
	w.counters, w.rows, w.onceEnds = w.counters[:0], nil, w.onceEnds[:0]
	w.pending, w.plainInputs, w.hashes, w.once = w.pending[:0], w.plainInputs[:0], w.hashes[:0], w.once[:0]
}
