// Package demo generates a month of a small web shop, and keeps it going: six hosts as
// node_exporter would describe them, and the page views and purchases of its visitors.
//
// All that is generated follows from the time alone, a tick of 30 seconds after another.
// So the month, the gap after a stop and the present are one job, which is to write the
// ticks that the store lacks, and there is no seam between them. A tick's samples and
// events commit together, so the store itself tells where to go on, also after a crash.
//
// Everything goes through an [ingest.Writer], as a sender's data does, and has the label
// demo="generated". Only the server's own metrics, which the demo also stores, are real.
// A file in the data folder keeps demos and other servers apart: see [Claim].
package demo

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/internal/config"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	markName, markValue = "demo", "generated"

	// Times are in milliseconds, as in the store.
	minute = 60 * 1000
	hour   = downsample.Hour
	day    = downsample.Day
	// tick is the longest interval that leaves two samples in Grafana's shortest window, a minute.
	tick = 30 * 1000
	// month is a day longer than a dashboard's, whose first windows reach back.
	month     = 31 * day
	batchSpan = 4 * hour

	// liveInterval is how often the server's own metrics are stored, so that their rates show soon.
	liveInterval = 5 * time.Second
)

//go:embed rules.yml
var rulesFile []byte

// Rules returns the user's rules followed by the demo's. The first that matches applies,
// so users can try their own on the generated data.
func Rules(own []downsample.Rule) []downsample.Rule {
	c, err := config.Parse(rulesFile)
	if err != nil {
		panic(err)
	}
	return slices.Concat(own, c.Rollups)
}

// Options holds the parts of the server that a Demo works with. Every field is required.
type Options struct {
	DB *tsdb.DB
	// Ingester must have the [Rules].
	Ingester *ingest.Ingester
	// Metrics are the server's own, which are stored as if scraped from the address Instance.
	Metrics  prometheus.Gatherer
	Instance string
	Logger   *slog.Logger
}

// A Demo writes to one store. It is for one goroutine.
type Demo struct {
	opts   Options
	writer *writer
	shop   *shop // nil if it is not known how far the store has got
}

// New returns a Demo that has written nothing yet.
func New(opts Options) *Demo { return &Demo{opts: opts, writer: newWriter(opts.Ingester)} }

// Fill writes what the store lacks of the month up to now, and seals it, which makes its rollups.
// Only then does it look at the server's own metrics, so that their rates do not begin with a spike.
func (d *Demo) Fill(ctx context.Context, now time.Time) error {
	d.opts.Logger.Warn("this is a demo: its hosts and visitors are generated, and have the label " + markName + "=" + markValue)
	if err := d.catchUp(ctx, now); err != nil {
		return fmt.Errorf("generate the demo's month: %w", err)
	}
	if err := d.opts.DB.Seal(ctx); err != nil {
		return err
	}
	return d.scrapeSelf(now)
}

// Run keeps the data live until ctx ends.
func (d *Demo) Run(ctx context.Context) {
	ticker := time.NewTicker(liveInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			if err := errors.Join(d.catchUp(ctx, now), d.scrapeSelf(now)); err != nil && ctx.Err() == nil {
				d.opts.Logger.Warn("the demo could not write, and will try again", "err", err)
			}
		}
	}
}

// catchUp writes the ticks up to now, a month of them at most.
func (d *Demo) catchUp(ctx context.Context, now time.Time) error {
	end := downsample.Floor(now.UnixMilli(), tick)
	if d.shop == nil || d.shop.now < end-month {
		last, err := d.lastTick()
		if err != nil {
			return err
		}
		d.shop = newShop(max(last, end-month))
		describeHosts(d.writer)
		describeVisits(d.writer)
	}
	for d.shop.now < end {
		d.shop.runTo(min(d.shop.now+batchSpan, end), d.writer)
		if err := cmp.Or(d.writer.commit(), ctx.Err()); err != nil {
			d.shop = nil // a batch that failed may still have been stored
			return err
		}
	}
	return nil
}

// lastTick returns the time of the newest tick in the store, or one long past.
func (d *Demo) lastTick() (int64, error) {
	snapshot, err := d.opts.DB.Snapshot()
	if err != nil {
		return 0, err
	}
	defer snapshot.Close()
	found, err := snapshot.Select(downsample.Always, labels.MustNewMatcher(labels.MatchEqual, markName, markValue))
	if err != nil {
		return 0, err
	}
	var ofSamples, ofEvents int64
	for i, series := range found.Series {
		if last := found.Span(i).Hi; series.Fold == nil {
			ofSamples = max(ofSamples, last)
		} else {
			ofEvents = max(ofEvents, last)
		}
	}
	// Events are rounded up to their rows, so they serve only if the hosts have been deleted.
	return downsample.Ceil(cmp.Or(ofSamples, ofEvents), tick), nil
}

// A shop is all that is generated, as of one tick.
type shop struct {
	now    int64
	hosts  []*host
	visits visits
}

// newShop returns the shop as it is at a tick, however it got there.
func newShop(now int64) *shop {
	s := &shop{now: now}
	for i, spec := range fleet {
		s.hosts = append(s.hosts, newHost(i, spec, now))
	}
	for t := now - longestVisit; t <= now; t += tick {
		s.visits.advance(momentAt(t), func(*series) {})
	}
	return s
}

func (s *shop) runTo(end int64, w *writer) {
	for s.now < end {
		s.now += tick
		m := momentAt(s.now)
		s.visits.advance(m, w.addEvent)
		for _, h := range s.hosts {
			h.advance(m)
			h.scrape(m)
		}
	}
	for _, h := range s.hosts {
		for _, series := range h.series {
			w.add(series)
		}
	}
}
