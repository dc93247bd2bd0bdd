package block

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const magic = "RCBLOCK1"

// Meta is what can be known of a block without reading it.
type Meta struct {
	ID uint64 `json:"id"`
	// Layer orders blocks: where two have a sample at one time, the greater wins.
	Layer     uint64          `json:"layer"`
	Span      downsample.Span `json:"span"`
	Compacted bool            `json:"compacted"`
	// SealedAt is when the newest of its data was sealed, by the clock.
	SealedAt int64 `json:"sealed_at"`
	// RolledThrough is the latest hour through which any series' fine rows have expired, or downsample.Never.
	RolledThrough int64 `json:"rolled_through"`
	// OldestFine is the time of the oldest fine row, or downsample.Forever.
	OldestFine int64 `json:"oldest_fine"`
	// IndexDigest is equal for blocks that number the same series alike.
	IndexDigest [2]uint64 `json:"index_digest"`
	Series      int       `json:"series"`
	FineRows    int64     `json:"fine_rows"`
	RawBytes    int64     `json:"raw_bytes"`
	RollupBytes int64     `json:"rollup_bytes"`
}

// Size returns the bytes of both files.
func (m *Meta) Size() int64 { return m.RawBytes + m.RollupBytes }

// Files returns the names of a block's files.
func Files(id uint64) [2]string {
	return [2]string{fmt.Sprintf("%08d.raw", id), fmt.Sprintf("%08d.roll", id)}
}

// A Block is an open block. It stays readable, even with its files removed,
// until everyone who holds it has released it.
type Block struct {
	Meta

	raw, roll file
	mappings  []vfs.Mapping
	holders   atomic.Int32
	contents  func() (*Contents, error)
}

// Contents are a block's index and the directories of its tables.
type Contents struct {
	Index *index.Reader

	meta           *Meta
	lifeIDs, lives []byte
	tables         [numTables]table
	days           []day
}

type day struct {
	table
	span downsample.Span
}

// Open maps a block, and holds it once. Nothing is read until Contents is called.
func Open(fs vfs.FS, meta Meta) (*Block, error) {
	b := &Block{Meta: meta}
	b.holders.Store(1)
	b.contents = sync.OnceValues(b.readContents)
	names := Files(meta.ID)
	for i, f := range [...]*file{&b.raw, &b.roll} {
		mapping, err := fs.Map(names[i])
		if err != nil {
			return nil, errors.Join(err, b.Release())
		}
		b.mappings = append(b.mappings, mapping)
		*f = file{names[i], mapping.Bytes()}
	}
	return b, nil
}

// Hold keeps the block open until a matching Release. Only a holder may call it.
func (b *Block) Hold() { b.holders.Add(1) }

// Release undoes Hold or Open.
func (b *Block) Release() error {
	var err error
	if b.holders.Add(-1) == 0 {
		for _, m := range b.mappings {
			err = errors.Join(err, m.Close())
		}
	}
	return err
}

// Evict gives back the memory of the pages that have been read.
func (b *Block) Evict() {
	for _, m := range b.mappings {
		m.Evict()
	}
}

// Contents verifies and returns the block's contents.
func (b *Block) Contents() (*Contents, error) { return b.contents() }

func (b *Block) readContents() (*Contents, error) {
	end := len(b.roll.data) - 8 - len(magic)
	if end < 0 || string(b.roll.data[end+8:]) != magic {
		return nil, b.roll.corrupt(uint64(max(end, 0)), "not the end of a block")
	}
	size := binary.LittleEndian.Uint64(b.roll.data[end:])
	data, err := b.roll.frame(uint64(end)-size, size, new([]byte))
	if err != nil {
		return nil, err
	}
	r := codec.NewReader(data)
	c := &Contents{meta: &b.Meta}
	c.Index, err = index.NewReader(r.Bytes())
	c.lifeIDs, c.lives = r.Bytes(), r.Bytes()
	for i := range c.tables {
		c.tables[i] = table{&b.roll, r.Bytes()}
	}
	c.tables[tableTimes].file = &b.raw
	for r.More() {
		dayEnd := r.Varint()
		c.days = append(c.days, day{table{&b.raw, r.Bytes()}, downsample.Span{Lo: dayEnd - downsample.Day, Hi: dayEnd}})
	}
	if err != nil || r.Err() != nil {
		return nil, b.roll.corrupt(uint64(end)-size, "malformed contents")
	}
	return c, nil
}

const lifeSize = 25

func appendLife(dst []byte, life raw.Life) []byte {
	for _, t := range [...]int64{life.Lo, life.Hi, life.RolledThrough} {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(t))
	}
	return append(dst, byte(life.Traits))
}

// Life returns what the index knows of a series.
func (c *Contents) Life(id uint32) raw.Life {
	data := c.lives[lifeSize*int(binary.LittleEndian.Uint32(c.lifeIDs[4*int(id):])):][:lifeSize]
	at := func(i int) int64 { return int64(binary.LittleEndian.Uint64(data[8*i:])) }
	return raw.Life{Span: downsample.Span{Lo: at(0), Hi: at(1)}, RolledThrough: at(2), Traits: raw.Traits(data[24])}
}
