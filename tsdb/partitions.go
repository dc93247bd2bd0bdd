package tsdb

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/internal/pause"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/compact"
)

const sealPoll = 100 * time.Millisecond

// A Layout tells where the data lies, as of one moment.
type Layout struct {
	Partitions []Partition // oldest first
	Head       Unsealed
	SetAside   []Damage
	// SealedThrough is the latest hour that is over, and up to which no sample is in the head.
	SealedThrough int64
}

// A Partition is the blocks of one period, which compaction merges and retention drops together.
type Partition struct {
	Period downsample.Span
	Blocks []block.Meta
}

// Unsealed describes the samples that are not in blocks yet.
type Unsealed struct {
	Span downsample.Span
	// Series counts a series twice if it is in both the head that is being sealed and the next.
	Series, Bytes int
}

// Layout reads no file.
func (db *DB) Layout() Layout {
	db.mu.RLock()
	blocks, layout := db.blocks, Layout{SetAside: db.setAside()}
	layers := db.layers()
	db.mu.RUnlock()

	for _, group := range compact.Partitions(blocks) {
		partition := Partition{Period: compact.Partition(group[0].Span.Hi)}
		for _, b := range group {
			partition.Blocks = append(partition.Blocks, b.Meta)
		}
		layout.Partitions = append(layout.Partitions, partition)
	}
	sealed := db.now() - sealDelay
	for _, l := range layers {
		if stats := l.head.Stats(); stats.Series > 0 {
			h := &layout.Head
			h.Span, h.Series, h.Bytes = h.Span.Hull(stats.Span), h.Series+stats.Series, h.Bytes+stats.Bytes
			sealed = min(sealed, stats.Span.Lo)
		}
	}
	layout.SealedThrough = downsample.Floor(sealed, downsample.Hour)
	return layout
}

// layers returns the unsealed layers, oldest first. It runs under mu.
func (db *DB) layers() []*layer { return append(slices.Clip(db.frozen), db.active) }

// AwaitSealed waits until the hour that holds t is over, its last scrapes have had time
// to arrive, and all that has been written by then for it and earlier hours is in blocks.
// It does not wait for what comes later, so a steady trickle of late samples cannot hold it up.
func (db *DB) AwaitSealed(ctx context.Context, t int64) error {
	hour := downsample.Ceil(t, downsample.Hour)
	if err := poll(ctx, func() bool { return db.now() >= hour+sealDelay }); err != nil {
		return err
	}
	unsealed := func() []*layer {
		db.mu.RLock()
		defer db.mu.RUnlock()
		return db.layers()
	}
	var newest uint64
	for _, l := range unsealed() {
		if stats := l.head.Stats(); stats.Series > 0 && stats.Span.Lo < hour {
			newest = l.id
		}
	}
	return poll(ctx, func() bool { return unsealed()[0].id > newest })
}

func poll(ctx context.Context, done func() bool) error {
	for !done() {
		if !pause.For(ctx, sealPoll) {
			return ctx.Err()
		}
	}
	return nil
}
