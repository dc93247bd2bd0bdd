package block

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// The tables that every block has, before those of the rollups' columns.
const (
	tableTimes = iota
	tableShapes
	tableThinned
	firstRollupTable
)

// The tables of each tier of rollups, after one for each column. A row's count
// is part of its shape, so that column's table holds the shapes' IDs.
const (
	slotShape    = downsample.Count
	slotSketches = downsample.NumColumns
	slotsPerTier = int(slotSketches) + 1
	numTables    = firstRollupTable + 2*slotsPerTier
)

func rollupTable(tier downsample.Tier, slot downsample.Column) int {
	return firstRollupTable + int(tier-downsample.Hourly)*slotsPerTier + int(slot)
}

// A pageShape is how a block's pages are made. Young blocks are read the most and
// replaced soon, so theirs are small and lie in place; the rest are for keeping.
type pageShape struct {
	bytes, records int
	compress       bool
}

var (
	youngPages     = pageShape{8 << 10, 256, false}
	compactedPages = pageShape{32 << 10, 4096, true}
)

const directoryEntrySize = 16

// A tableWriter takes records in the order of their IDs.
type tableWriter struct {
	file          *fileWriter
	shape         pageShape
	directory     []byte
	entries, data []byte
	count         int
	first, last   uint32
}

// add stores a record. An empty one reads the same as none.
func (t *tableWriter) add(id uint32, record []byte) {
	if len(record) == 0 {
		return
	}
	if t.count == 0 {
		t.first, t.last = id, id
	}
	t.entries = binary.AppendUvarint(binary.AppendUvarint(t.entries, uint64(id-t.last)), uint64(len(record)))
	t.data = append(t.data, record...)
	t.count, t.last = t.count+1, id
	if len(t.data) >= t.shape.bytes || t.count >= t.shape.records {
		t.flush()
	}
}

func (t *tableWriter) flush() {
	if t.count == 0 {
		return
	}
	offset := t.file.size
	size := t.file.frame(t.shape.compress, binary.AppendUvarint(nil, uint64(t.count)), t.entries, t.data)
	t.directory = binary.LittleEndian.AppendUint32(t.directory, t.first)
	t.directory = binary.LittleEndian.AppendUint32(t.directory, uint32(size))
	t.directory = binary.LittleEndian.AppendUint64(t.directory, uint64(offset))
	t.entries, t.data, t.count = t.entries[:0], t.data[:0], 0
}

// maxRemembered bounds the memory spent on series that share nothing.
const maxRemembered = 1 << 20

// A sharedTable stores each distinct record once.
type sharedTable struct {
	*tableWriter
	ids  map[xxh3.Uint128]uint32
	next uint32
}

// id returns the ID of the record with the given hash, and has it made if it is new.
func (t *sharedTable) id(hash xxh3.Uint128, record func() []byte) uint64 {
	id, ok := t.ids[hash]
	if !ok {
		if t.ids == nil || len(t.ids) >= maxRemembered {
			t.ids = map[xxh3.Uint128]uint32{}
		}
		id, t.next = t.next, t.next+1
		t.ids[hash] = id
		t.add(id, record())
	}
	return uint64(id)
}

// A table is where a table's pages lie.
type table struct {
	file      *file
	directory []byte
}

func (t *table) firstID(page int) uint64 {
	if page*directoryEntrySize >= len(t.directory) {
		return 1 << 32
	}
	return uint64(binary.LittleEndian.Uint32(t.directory[page*directoryEntrySize:]))
}

// A page is the one page of a table that a cursor has open.
type page struct {
	lo, hi    uint64 // the IDs that it answers for
	ids, ends []uint32
	data      []byte
	spare     []byte
	fetched   []byte
	next      int
}

func (p *page) holds(id uint32) bool { return p.lo <= uint64(id) && uint64(id) < p.hi }

// forget closes the page, and keeps its space.
func (p *page) forget() { p.lo, p.hi, p.data = 0, 0, nil }

// record returns a record, or nil. It is valid until p moves to another page.
func (p *page) record(t *table, id uint32) ([]byte, error) {
	if !p.holds(id) {
		if err := p.load(t, id); err != nil {
			*p = page{}
			return nil, err
		}
	}
	at := p.next
	if at >= len(p.ids) || p.ids[at] != id {
		var found bool
		if at, found = slices.BinarySearch(p.ids, id); !found {
			return nil, nil
		}
	}
	p.next = at + 1
	return p.data[p.ends[at]:p.ends[at+1]], nil
}

func (p *page) load(t *table, id uint32) error {
	n := sort.Search(len(t.directory)/directoryEntrySize, func(i int) bool { return t.firstID(i) > uint64(id) })
	p.lo, p.hi, p.ids, p.next = 0, t.firstID(n), p.ids[:0], 0
	if n == 0 {
		return nil
	}
	p.lo = t.firstID(n - 1)
	entry := t.directory[(n-1)*directoryEntrySize:]
	offset := binary.LittleEndian.Uint64(entry[8:])
	data, err := t.file.frame(offset, uint64(binary.LittleEndian.Uint32(entry[4:])), &p.spare, &p.fetched)
	if err != nil {
		return err
	}
	r := codec.NewReader(data)
	count := int(min(r.Uvarint(), uint64(len(data))))
	p.ids, p.ends = codec.Resize(p.ids, count), codec.Resize(p.ends, count+1)
	last, end := p.lo, uint64(0)
	for i := range count {
		last, end = last+r.Uvarint(), end+r.Uvarint()
		p.ids[i], p.ends[i+1] = uint32(last), uint32(end)
	}
	if p.ends[0], p.data = 0, r.Take(end); r.Err() != nil {
		return t.file.corrupt(offset, "malformed page")
	}
	return nil
}
