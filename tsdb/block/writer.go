package block

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const (
	// An index this small is kept as a compressed outline, and built when first used.
	maxCompressedContents = 1 << 20
	// So few hourly rows are read about as fast as daily ones, which would take nearly as much room again.
	maxHoursWithoutDays = 6
)

// A Series says how the writer is to treat one series.
type Series struct {
	// ID is the series' number in the view that Finish gets.
	ID uint32
	raw.Kind
	Cutoffs
}

// Cutoffs are whole hours. What lies at or before them has expired.
type Cutoffs struct{ FineAfter, RollupsAfter int64 }

// KeepAll are the cutoffs at which nothing has expired.
var KeepAll = Cutoffs{downsample.Never, downsample.Never}

// A Writer writes a block, series by series, and makes their rollups. For each,
// call Begin, add its data in time order, and call End.
type Writer struct {
	// OneOfMany keeps even a small index from being compressed, since once inflated it stays in memory.
	OneOfMany bool

	fs        vfs.FS
	meta      Meta
	raw, roll fileWriter
	shape     pageShape
	tables    [numTables]tableWriter
	days      map[int64]*dayWriter
	times     sharedTable
	shapes    sharedTable

	ids      []uint32
	lifeIDs  []byte
	lifeList []byte
	lives    map[raw.Life]uint32

	series         Series
	life           raw.Life
	hourly, merged downsample.Rollup
	fine           downsample.Rollup
	thinned        raw.Samples
	rolled         []rolledPart
	clash          int64

	encoder
	roller      downsample.Roller
	runs        []downsample.Run
	record      []byte
	decoder     codec.Decoder
	differences []float64
}

// NewWriter begins the block with the given ID. A compacted block has daily
// rollups and compressed pages. The caller must call Close.
func NewWriter(fs vfs.FS, id uint64, compacted bool) (*Writer, error) {
	w := &Writer{
		fs: fs, shape: youngPages, days: map[int64]*dayWriter{}, lives: map[raw.Life]uint32{},
		meta: Meta{ID: id, Compacted: compacted, OldestFine: downsample.Forever, RolledThrough: downsample.Never},
	}
	if compacted {
		w.shape, w.Tight = compactedPages, true
	}
	for i := range w.tables {
		w.tables[i] = tableWriter{file: &w.roll, shape: w.shape}
	}
	w.tables[tableTimes].file = &w.raw
	w.times.tableWriter, w.shapes.tableWriter = &w.tables[tableTimes], &w.tables[tableShapes]

	names := Files(id)
	var err error
	if w.raw.file, err = fs.Create(names[0]); err != nil {
		return nil, err
	}
	if w.roll.file, err = fs.Create(names[1]); err != nil {
		return nil, errors.Join(err, w.raw.file.Close())
	}
	return w, nil
}

// Close closes the block's files. They are whole only if Finish succeeded.
func (w *Writer) Close() error { return errors.Join(w.raw.file.Close(), w.roll.file.Close()) }

// Begin turns to the next series.
func (w *Writer) Begin(s Series) {
	w.series, w.life, w.rolled, w.clash = s, raw.Life{RolledThrough: downsample.Never}, w.rolled[:0], 0
	w.hourly.ResetFor(w.series.Fold)
	w.thinned.Reset()
}

// AddSamples adds samples or exemplars. All of one day must come in one call.
func (w *Writer) AddSamples(s *raw.Samples) {
	if s.Len() == 0 {
		return
	}
	if !w.series.Exemplars {
		w.roller.Samples(&w.hourly, s.T, s.V)
	}
	if len(s.H) > 0 {
		w.thinned.AppendThinned(s)
	}
	if len(s.Start) > 0 {
		w.life.Traits |= raw.HasStarts
	}
	kept := s.Slice(w.keepFine(s.T))
	w.runs = downsample.AppendRuns(w.runs[:0], kept.T, downsample.Day)
	for _, run := range w.runs {
		day := kept.Slice(run)
		w.addDay(&day)
	}
}

// addDay adds the samples of one day.
func (w *Writer) addDay(s *raw.Samples) {
	day, own := w.day(s.T[0]), candidate{id: uint32(len(w.ids))}
	own.timesID = w.times.id(xxh3.Hash128(downsample.Bytes(s.T)), func() []byte {
		w.record = w.appendTimes(w.record[:0], s.T)
		return w.record
	})
	values, baseBack := s.V, uint32(0)
	if w.meta.Compacted && len(values) >= minProbed {
		own.bends = bendsOf(values)
		if base := day.candidates.closest(&own, values); base != nil {
			w.differences = codec.Resize(w.differences, len(values))
			if w.decoder.Floats(w.differences, base.column) == nil && subtract(w.differences, values) {
				values, baseBack = w.differences, own.id-base.id
			}
		}
	}
	w.record = w.appendSamples(w.record[:0], s, own.timesID, baseBack)
	column := len(w.record)
	w.record = w.AppendFloats(w.record, values)
	day.add(own.id, w.record)
	if baseBack == 0 && own.bends != (bends{}) {
		own.column = w.record[column:]
		day.candidates.add(own)
	}
}

// AddEvents adds fine rows of events. All of one day must come in one call.
func (w *Writer) AddEvents(rows *downsample.Rollup) error {
	if err := w.roller.Coarsen(&w.hourly, rows, downsample.Hour, true); err != nil {
		return err
	}
	kept := w.keepFine(rows.LastT)
	w.runs = downsample.AppendRuns(w.runs[:0], rows.LastT[kept.Lo:kept.Hi], downsample.Day)
	for _, day := range w.runs {
		w.fine.ResetFor(w.series.Fold)
		w.fine.Append(rows, downsample.Run{Lo: kept.Lo + day.Lo, Hi: kept.Lo + day.Hi})
		w.fine.Shorten()
		w.record = w.appendEvents(w.record[:0], &w.fine)
		w.day(w.fine.LastT[0]).add(uint32(len(w.ids)), w.record)
	}
	return nil
}

// keepFine returns the fine rows that have not expired, and accounts for all of them.
func (w *Writer) keepFine(times []int64) downsample.Run {
	run := downsample.Span{Lo: w.series.FineAfter, Hi: downsample.Forever}.Run(times)
	if run.Lo > 0 {
		w.life.RolledThrough = max(w.life.RolledThrough, w.series.FineAfter)
	}
	if run.Lo < run.Hi {
		w.life.Span = w.life.Hull(downsample.Closed(times[run.Lo], times[run.Hi-1]))
		w.meta.OldestFine = min(w.meta.OldestFine, times[run.Lo])
		w.meta.FineRows += int64(run.Hi - run.Lo)
	}
	return run
}

type dayWriter struct {
	tableWriter
	candidates candidates
}

// day returns the writer of the day that holds t.
func (w *Writer) day(t int64) *dayWriter {
	end := downsample.Ceil(t, downsample.Day)
	if w.days[end] == nil {
		w.days[end] = &dayWriter{tableWriter: tableWriter{file: &w.raw, shape: w.shape}}
	}
	return w.days[end]
}

// End finishes a series. One of which nothing is left stays out of the block.
func (w *Writer) End() error {
	if err := w.writeRollups(); err != nil {
		return err
	}
	if w.life.Empty() {
		return nil
	}
	if w.series.Exemplars || w.life.RolledThrough <= w.life.Lo {
		w.life.RolledThrough = downsample.Never
	}
	lifeID, ok := w.lives[w.life]
	if !ok {
		lifeID = uint32(len(w.lives))
		w.lives[w.life], w.lifeList = lifeID, appendLife(w.lifeList, w.life)
	}
	w.ids, w.lifeIDs = append(w.ids, w.series.ID), binary.LittleEndian.AppendUint32(w.lifeIDs, lifeID)
	w.meta.Span = w.meta.Span.Hull(w.life.Span)
	w.meta.RolledThrough = max(w.meta.RolledThrough, w.life.RolledThrough)
	return cmp.Or(w.raw.err, w.roll.err)
}

func (w *Writer) writeRollups() error {
	coarsen := func(width int64) error {
		w.merged.ResetFor(w.series.Fold)
		err := w.roller.Coarsen(&w.merged, &w.hourly, width, w.series.Fold != nil)
		w.hourly, w.merged = w.merged, w.hourly
		return err
	}
	if len(w.rolled) > 0 {
		w.joinRolled()
		if err := coarsen(downsample.Hour); err != nil {
			return err
		}
	}
	unexpired := downsample.Span{Lo: w.series.RollupsAfter, Hi: downsample.Forever}
	if run := unexpired.Run(w.hourly.LastT); run.Lo > 0 {
		w.merged.ResetFor(w.series.Fold)
		w.merged.Append(&w.hourly, run)
		w.hourly, w.merged = w.merged, w.hourly
	}
	n := w.hourly.Len()
	if n == 0 {
		return nil
	}
	first, last := w.hourly.FirstT[0], w.hourly.LastT[n-1]
	switch {
	case w.series.Fold != nil:
		// An hour's row is stamped with its end, which fine rows need not reach.
		if first <= w.life.RolledThrough {
			first -= downsample.Hour - 1
		}
		if last > w.life.RolledThrough {
			first, last = min(first, w.life.Hi), w.life.Hi
		}
	case w.hourly.Values[downsample.Ended][n-1] != 0:
		last = int64(w.hourly.Values[downsample.Ended][n-1])
	}
	w.life.Span = w.life.Hull(downsample.Closed(first, last))

	if thinned := w.thinned.Slice(unexpired.Run(w.thinned.T)); len(thinned.H) > 0 {
		w.life.Traits |= raw.HasHistograms
		w.record = w.appendSamples(w.appendTimes(w.record[:0], thinned.T), &thinned, 0, 0)
		w.record = w.AppendFloats(w.record, thinned.V)
		w.tables[tableThinned].add(uint32(len(w.ids)), w.record)
	}
	w.writeTier(downsample.Hourly)
	if !w.meta.Compacted || n <= maxHoursWithoutDays {
		return nil
	}
	w.life.Traits |= raw.HasDays
	if err := coarsen(downsample.Day); err != nil {
		return err
	}
	w.writeTier(downsample.Daily)
	return nil
}

// writeTier writes w.hourly, which for the daily tier has been coarsened.
func (w *Writer) writeTier(tier downsample.Tier) {
	id, rollup := uint32(len(w.ids)), &w.hourly
	rollup.Shorten()
	w.record = w.appendShape(w.record[:0], &rollup.Rows)
	shapeID := w.shapes.id(xxh3.Hash128(w.record), func() []byte { return w.record })
	w.record = binary.AppendUvarint(w.record[:0], shapeID)
	w.tables[rollupTable(tier, slotShape)].add(id, w.record)
	for c := range storedColumns.All {
		w.record = w.appendColumn(w.record[:0], &rollup.Rows, c)
		w.tables[rollupTable(tier, c)].add(id, w.record)
	}
	w.record = w.appendSketches(w.record[:0], rollup.Sketches)
	w.tables[rollupTable(tier, slotSketches)].add(id, w.record)
}

// Finish indexes the series under their labels in view, and syncs the files.
// The block is empty, and of no use, if its span is.
func (w *Writer) Finish(view *index.View) (Meta, error) {
	labels, err := view.Draft(w.ids)
	if err != nil {
		return Meta{}, err
	}
	rest := codec.AppendBytes(nil, w.lifeList)
	for i := range w.tables {
		w.tables[i].flush()
		rest = codec.AppendBytes(rest, w.tables[i].directory)
	}
	for _, end := range slices.Sorted(maps.Keys(w.days)) {
		w.days[end].flush()
		rest = codec.AppendBytes(binary.AppendVarint(rest, end), w.days[end].directory)
	}
	digest, size := w.writeContents(view, labels, binary.AppendUvarint(nil, uint64(len(w.lifeIDs))), w.lifeIDs, rest)
	w.roll.write(append(binary.LittleEndian.AppendUint64(nil, uint64(size)), magic...))

	w.meta.IndexDigest = [2]uint64{digest.Hi, digest.Lo}
	w.meta.Series, w.meta.RawBytes, w.meta.RollupBytes = len(w.ids), w.raw.size, w.roll.size
	err = errors.Join(w.raw.finish(), w.roll.finish())
	w.meta.Digests = [...]string{spellDigest(w.raw.hash.Sum128()), spellDigest(w.roll.hash.Sum128())}
	return w.meta, err
}

// writeContents writes the frame that has the index and then the rest. It returns the index's digest and the frame's size.
func (w *Writer) writeContents(view *index.View, labels *index.Draft, rest ...[]byte) (digest xxh3.Uint128, size int64) {
	hash, whole := xxh3.New(), labels.Size()
	for _, part := range rest {
		whole += len(part)
	}
	if w.meta.Compacted && !w.OneOfMany && whole <= maxCompressedContents {
		for part := range labels.Parts {
			_, _ = hash.Write(part)
		}
		outline := codec.AppendBytes([]byte{indexOutline}, view.Outline(nil, w.ids))
		return hash.Sum128(), w.roll.frame(true, append([][]byte{outline}, rest...)...)
	}
	w.roll.beginFrame(framePlain)
	w.roll.addToFrame(binary.AppendUvarint([]byte{indexWhole}, uint64(labels.Size())))
	for part := range labels.Parts {
		_, _ = hash.Write(part)
		w.roll.addToFrame(part)
	}
	w.roll.addToFrame(rest...)
	return hash.Sum128(), w.roll.endFrame()
}

// Expect makes room for so many series, which saves the garbage of growing.
func (w *Writer) Expect(series int) {
	w.ids, w.lifeIDs = slices.Grow(w.ids, series), slices.Grow(w.lifeIDs, 4*series)
}
