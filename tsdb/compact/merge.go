package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// ErrClash marks data that cannot be joined with hours of which only rollups are left.
var ErrClash = errors.New("cannot import")

// A Merge makes compacted blocks of others. It reads only their fine rows and the
// hours for which those have expired, and makes all other rollups again.
type Merge struct {
	// Blocks are of one partition, oldest layer first.
	Blocks     []*block.Block
	Tombstones []view.Tombstone
	// Cutoffs tells from a series' label set what of it has expired. With nil, nothing has.
	Cutoffs func(set []byte) block.Cutoffs
	// Strict fails with ErrClash rather than leave out or roll up anything that has not expired.
	Strict bool
	// If Lost is set, what is damaged is left out, and Lost grows to hold it.
	Lost *downsample.Span
}

const (
	// What a merge takes for each series that it has selected, in each block.
	bytesPerMember = 256
	mostMembers    = 1 << 20
)

// WriteWithin writes as many blocks as it takes to keep within so many bytes of memory, and at
// least one. They are of one layer, and each has a range of the series. After an error,
// the files of those that are returned are to be removed.
func (job Merge) WriteWithin(ctx context.Context, fs vfs.FS, newID func() uint64, memory int64) (metas []block.Meta, err error) {
	snapshot := view.NewSnapshot(job.Blocks, nil)
	snapshot.Tombstones = job.Tombstones
	m := merger{Merge: job, fs: fs, newID: newID, tableBytes: memory / 2}
	if err = m.begin(); err == nil {
		err = snapshot.EachSlice(int(min(memory/4/bytesPerMember, mostMembers)), func(sel *view.Selection) error { return m.add(ctx, sel) })
	}
	if err == nil {
		err = m.finish()
	}
	if m.writer != nil {
		err = errors.Join(err, m.writer.Close())
	}
	for i := range m.written {
		meta := &m.written[i]
		for _, b := range job.Blocks {
			meta.Layer, meta.SealedAt = max(meta.Layer, b.Layer), max(meta.SealedAt, b.SealedAt)
		}
		for _, t := range job.Tombstones {
			meta.PurgedThrough = max(meta.PurgedThrough, t.Layer)
		}
	}
	return m.written, errors.Join(err, snapshot.Close())
}

type merger struct {
	Merge
	fs    vfs.FS
	newID func() uint64
	// A block ends once the table of its series is this large.
	tableBytes int64

	// The last of written is the writer's, and has only its ID until it is finished.
	written []block.Meta
	writer  *block.Writer
	table   index.Table

	evictedAt    time.Time
	sel          *view.Selection
	reader       *view.Reader
	roller       downsample.Roller
	rows, merged downsample.Rollup
}

func (m *merger) begin() (err error) {
	id := m.newID()
	m.written, m.table = append(m.written, block.Meta{ID: id}), index.Table{}
	m.writer, err = block.NewWriter(m.fs, id, true)
	return err
}

func (m *merger) finish() error {
	names, w := m.table.View(), m.writer
	meta, err := w.Finish(&names)
	if m.writer = nil; err == nil {
		m.written[len(m.written)-1] = meta
	}
	return errors.Join(err, w.Close())
}

// add writes a slice of the series.
func (m *merger) add(ctx context.Context, sel *view.Selection) error {
	if m.table.Size().Bytes() > m.tableBytes {
		m.writer.OneOfMany = true
		if err := m.finish(); err != nil {
			return err
		}
		if err := m.begin(); err != nil {
			return err
		}
	}
	m.sel, m.reader = sel, sel.NewReader()
	first, ids := m.table.Len(), make([]uint32, len(sel.Series))
	var set []byte
	for i := range sel.Series {
		set = sel.AppendSet(set[:0], i)
		ids[i] = m.table.Add(set)
	}
	names := m.table.View()
	names.Sort(ids)
	for _, id := range ids {
		series, cutoffs := int(id)-first, block.KeepAll
		if m.Cutoffs != nil {
			set = names.AppendSet(set[:0], id)
			cutoffs = m.Cutoffs(set)
		}
		// What was imported among a series' rolled hours is rolled like them.
		cutoffs.FineAfter = max(cutoffs.FineAfter, sel.Series[series].RolledThrough)
		m.writer.Begin(block.Series{ID: id, Kind: sel.Series[series].Kind, Cutoffs: cutoffs})
		if err := cmp.Or(ctx.Err(), m.copy(m.writer, series)); err != nil {
			return err
		}
	}
	return nil
}

// copy moves a series a day at a time, so that memory does not follow its length.
func (m *merger) copy(w *block.Writer, series int) error {
	life, rolledThrough := m.sel.Span(series), m.sel.Series[series].RolledThrough
	if err := m.unlessLost(m.reader.EachRolled(series, w.AddRolled), life.Intersect(downsample.Span{Lo: life.Lo, Hi: rolledThrough})); err != nil {
		return err
	}
	days := life.Widen(downsample.Day)
	for lo := days.Lo; lo < days.Hi; lo += downsample.Day {
		day := downsample.Span{Lo: lo, Hi: lo + downsample.Day}
		if err := m.unlessLost(m.copyDay(w, series, day), life.Intersect(day)); err != nil {
			return err
		}
	}
	if err := w.End(); err != nil || !m.Strict {
		return err
	}
	return m.checkClash(series, w.Clash())
}

func (m *merger) unlessLost(err error, span downsample.Span) error {
	if m.Lost == nil || !errors.Is(err, codec.ErrCorrupt) {
		return err
	}
	*m.Lost = m.Lost.Hull(span)
	return nil
}

func (m *merger) checkClash(series int, hour int64) error {
	name := func() labels.Labels { return m.sel.Labels(series, nil, new(labels.ScratchBuilder)) }
	switch {
	case hour != 0:
		return fmt.Errorf("%w: the raw samples of %s have expired in the hour up to %s, and the import has only a part of that hour",
			ErrClash, name(), downsample.FormatSecond(hour))
	case m.sel.IsRolledOverRaw(series):
		return fmt.Errorf("%w: the import has only rollups of %s up to %s, and would take the place of raw samples from before then",
			ErrClash, name(), downsample.FormatSecond(m.sel.Series[series].RolledThrough))
	}
	return nil
}

func (m *merger) copyDay(w *block.Writer, series int, day downsample.Span) error {
	// A merge reads every page once, and would otherwise end up with them all in memory.
	if time.Since(m.evictedAt) > 100*time.Millisecond {
		for _, b := range m.Blocks {
			b.Evict()
		}
		m.evictedAt = time.Now()
	}
	fold := m.sel.Series[series].Fold
	if fold == nil {
		samples, err := m.reader.Samples(series, day)
		if err != nil {
			return err
		}
		w.AddSamples(samples)
		return nil
	}
	m.rows.ResetFor(fold)
	m.merged.ResetFor(fold)
	if err := m.reader.AppendEvents(&m.rows, series, day); err != nil {
		return err
	}
	if err := m.roller.Coarsen(&m.merged, &m.rows, fold.Granularity, true); err != nil {
		return err
	}
	return w.AddEvents(&m.merged)
}
