package tsdb

import (
	"errors"
	"fmt"
	"slices"

	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// A series in the catalog is known, and is never refused. A new one must fit the series' share
// of the budget. When that is nearly spent, the head is sealed early if enough series have
// stopped, and they are forgotten. Failing that, new series are refused: first those of
// a metric that has a large part of all series, and at the limit any.

// ErrTooManySeries marks the refusal of a new series for want of memory.
var ErrTooManySeries = errors.New("no room for new series in the memory budget")

const (
	// Room is plenty while less than this part of the series' share is used.
	plentyShare = 1.0 / 8
	// Batches that are read at the same time may together take this much of it.
	overdraftShare = 1 + 2*plentyShare
	// The last part of the series' share is kept from a metric that has at least hogShare of all series.
	reserveShare = 1.0 / 5
	hogShare     = 1.0 / 4
)

// room is what one batch knows of the room for new series. Batches do not see each other's claims.
type room struct {
	catalog *head.Catalog
	// These are bytes: the series' share, how much of it is used, and what the batch would add.
	limit, used, claimed int64
	isShort              bool

	// These are set once the batch has asked for relief.
	refusal error
	hog     string
	failure error
}

func (r *room) part(share float64) int64 { return int64(share * float64(r.limit)) }

// admit reports whether the batch may write to a series.
func (b *Batch) admit(set []byte) bool {
	r := &b.room
	if b.db.opts.parent != nil || b.db.opts.isFront {
		return true // A front keeps no series. For a stage, see isCrowdedStage.
	}
	if r.catalog == nil {
		b.db.measureRoom(r)
	}
	// With plenty of room, a generous guess saves the look-up.
	if r.used+r.claimed < r.part(plentyShare) {
		r.claimed += head.Bytes(index.Size{Series: 1, Labels: len(set) / 8, Pairs: 1, Text: len(set)})
		return true
	}
	if !r.isShort {
		b.db.budget.recalled.Do(b.db.recall)
		b.db.measureRoom(r)
		r.isShort = true
	}
	cost := head.Bytes(r.catalog.Growth(set))
	unreserved := r.part(1 - reserveShare)
	if cost > 0 && r.refusal == nil && r.used+r.claimed+cost > unreserved {
		b.relieve()
		cost = head.Bytes(r.catalog.Growth(set))
	}
	after := r.used + r.claimed + cost
	if cost > 0 && (after > r.limit || after > unreserved && r.hog != "" && index.Value(set, model.MetricNameLabel) == r.hog) {
		return false
	}
	r.claimed += cost
	return true
}

// checkRoom fails a batch whose room others have taken meanwhile, which only large ones can
// do. Sent again, it finds out which of its series fit. It runs under writeMu.
func (b *Batch) checkRoom() error {
	r := &b.room
	if r.failure == nil && r.claimed > 0 && head.Bytes(b.db.active.head.Catalog.Size())+r.claimed > r.part(overdraftShare) {
		return errors.New("other requests took the room for this one's new series")
	}
	return r.failure
}

func (db *DB) measureRoom(r *room) {
	_, _, active := db.sources()
	r.catalog, r.limit, r.used = active.head.Catalog, db.share(seriesShare), db.seriesBytes()
}

// seriesBytes returns the memory of the catalogs in use.
func (db *DB) seriesBytes() int64 {
	_, frozen, next := db.sources()
	total := head.Bytes(next.head.Catalog.Size())
	for _, l := range slices.Backward(frozen) {
		if l.head.Catalog != next.head.Catalog {
			total += head.Bytes(l.head.Catalog.Size())
		}
		next = l
	}
	return total
}

// relieve makes what room it can, and finds what to say to the series that do not fit.
func (b *Batch) relieve() {
	db, r := b.db, &b.room
	db.writeMu.Lock()
	r.failure = db.reviewIfDue()
	culprit := db.budget.review.culprit
	db.writeMu.Unlock()
	// Forgotten series are freed with the last head that names them. Only writers of new series wait for that.
	if _, frozen, active := db.sources(); r.failure == nil && len(frozen) > 0 && frozen[0].head.Catalog != active.head.Catalog {
		r.failure = db.sealFrozenOrReport()
	}
	if db.measureRoom(r); r.claimed > r.used {
		culprit = index.FindCulprit(len(b.series), func(i int) []byte { return b.setOf(spelled | Ref(i)) })
	}
	if r.refusal = refusal(culprit); culprit.Share >= hogShare {
		r.hog = culprit.Metric
	}
}

// refusal names no value of a label, and nothing that a rule folds, since the catalog has none of that.
func refusal(c index.Culprit) error {
	const advice = "fold or drop that label with a rule under rollups in the configuration, or raise --memory"
	switch {
	case c.Label == "":
		return fmt.Errorf("%w: raise --memory", ErrTooManySeries)
	case c.Metric == "":
		return fmt.Errorf("%w: most series have a metric name (%s) of their own: move what varies into a label, and %s", ErrTooManySeries, c.Label, advice)
	}
	return fmt.Errorf("%w: the metric %.100q has the most series (%.0f%%), and its label %.100q the most values: %s",
		ErrTooManySeries, c.Metric, 100*c.Share, c.Label, advice)
}
