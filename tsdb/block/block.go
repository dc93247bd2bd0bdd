package block

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const (
	magic     = "RCBLOCK1"
	scrubStep = 16 << 20
)

// Meta is what can be known of a block without reading it.
type Meta struct {
	ID uint64 `json:"id"`
	// Layer orders blocks: where two have a sample at one time, the greater wins.
	Layer uint64 `json:"layer"`
	// PurgedThrough is the newest tombstone that was heeded in writing it.
	PurgedThrough uint64          `json:"purged_through,omitempty"`
	Span          downsample.Span `json:"span"`
	Compacted     bool            `json:"compacted"`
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
	// Digests are those of its files.
	Digests [2]string `json:"digests"`
}

// Size returns the bytes of both files.
func (m *Meta) Size() int64 { return m.RawBytes + m.RollupBytes }

// Files returns the names of a block's files.
func Files(id uint64) [2]string {
	return [2]string{fmt.Sprintf("%08d.raw", id), fmt.Sprintf("%08d.roll", id)}
}

// Digest returns the XXH3-128 of a file, in hexadecimal.
func Digest(data []byte) string { return spellDigest(xxh3.Hash128(data)) }

func spellDigest(hash xxh3.Uint128) string { return fmt.Sprintf("%016x%016x", hash.Hi, hash.Lo) }

// A Block is an open block. It stays readable, even with its files removed,
// until everyone who holds it has released it.
type Block struct {
	Meta

	raw, roll file
	mappings  []vfs.Mapping
	holders   atomic.Int32
	contents  atomic.Pointer[func() (*Contents, error)]
	damage    atomic.Pointer[error]
	onDamage  func(*Block)
}

// Contents are a block's index and the directories of its tables.
type Contents struct {
	Index *index.Reader

	block          *Block
	lifeIDs, lives []byte
	tables         [numTables]table
	days           []day
}

type day struct {
	table
	span downsample.Span
}

// Open maps a block, and holds it once. Nothing is read until Contents is called.
// A file that is missing or of another size is damage, not an error. If onDamage
// is not nil, it is called when damage is first found.
func Open(folder vfs.FS, meta Meta, onDamage func(*Block)) (*Block, error) {
	b := &Block{Meta: meta, onDamage: onDamage}
	b.holders.Store(1)
	b.contents.Store(new(sync.OnceValues(b.readContents)))
	names, sizes := Files(meta.ID), [...]int64{meta.RawBytes, meta.RollupBytes}
	for i, f := range b.files() {
		*f = file{block: b, name: names[i]}
		mapping, err := folder.Map(f.name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			_ = f.corrupt(0, "the file is missing")
		case err != nil:
			return nil, errors.Join(err, b.Release())
		default:
			b.mappings = append(b.mappings, mapping)
			if f.use(mapping); int64(f.size) != sizes[i] {
				_ = f.corrupt(0, fmt.Sprintf("the file has %d bytes, not %d", f.size, sizes[i]))
			}
		}
	}
	return b, nil
}

func (b *Block) files() [2]*file { return [...]*file{&b.raw, &b.roll} }

// Bytes returns the block's files, which are valid while it is held. Remote ones are nil.
func (b *Block) Bytes() [2][]byte { return [...][]byte{b.raw.data, b.roll.data} }

// Damage returns the first damage that has been found in the block, or nil.
func (b *Block) Damage() error {
	if err := b.damage.Load(); err != nil {
		return *err
	}
	return nil
}

func (b *Block) noteDamage(err error) error {
	if b.damage.CompareAndSwap(nil, &err) && b.onDamage != nil {
		b.onDamage(b)
	}
	return err
}

// Scrub reads every byte of the block, and returns its damage. Remote files are left to those who keep them.
func (b *Block) Scrub(ctx context.Context) error {
	for i, f := range b.files() {
		if f.remote != nil {
			continue
		}
		hash := xxh3.New()
		for at := 0; at < len(f.data) && b.Damage() == nil; at += scrubStep {
			if err := ctx.Err(); err != nil {
				return err
			}
			_ = f.touch(uint64(at), func() { _, _ = hash.Write(f.data[at:min(at+scrubStep, len(f.data))]) })
			b.Evict()
		}
		if spellDigest(hash.Sum128()) != b.Digests[i] {
			_ = b.noteDamage(fmt.Errorf("%s: digest mismatch: %w", f.name, codec.ErrCorrupt))
		}
	}
	return b.Damage()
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
func (b *Block) Contents() (*Contents, error) {
	once := b.contents.Load()
	c, err := (*once)()
	// A remote file's failure is shared by those who waited for it, and then forgotten.
	if err != nil && !errors.Is(err, codec.ErrCorrupt) {
		b.contents.CompareAndSwap(once, new(sync.OnceValues(b.readContents)))
	}
	return c, err
}

func (b *Block) readContents() (*Contents, error) {
	var trailer [8 + len(magic)]byte
	end := int(b.RollupBytes) - len(trailer)
	if end >= 0 && uint64(b.RollupBytes) <= b.roll.size {
		last, err := b.roll.bytes(uint64(end), uint64(len(trailer)), nil)
		if err != nil {
			return nil, err
		}
		_ = b.roll.touch(uint64(end), func() { copy(trailer[:], last) })
	}
	if string(trailer[8:]) != magic {
		return nil, b.roll.corrupt(uint64(max(end, 0)), "not the end of a block")
	}
	size := binary.LittleEndian.Uint64(trailer[:])
	data, err := b.roll.frame(uint64(end)-size, size, new([]byte), nil)
	if err != nil {
		return nil, err
	}
	// Its checksum has read all of it, and a query may need little.
	if size > maxCompressedContents {
		b.Evict()
	}
	r := codec.NewReader(data)
	c := &Contents{block: b}
	c.Index, err = readIndex(r.Byte(), r.Bytes())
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

// The forms in which an index is stored.
const (
	indexWhole = iota
	indexOutline
)

func readIndex(form byte, data []byte) (_ *index.Reader, err error) {
	if form == indexOutline {
		if data, err = index.FromOutline(data); err != nil {
			return nil, err
		}
	}
	return index.NewReader(data)
}

const lifeSize = 25

func appendLife(dst []byte, life raw.Life) []byte {
	for _, t := range [...]int64{life.Lo, life.Hi, life.RolledThrough} {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(t))
	}
	return append(dst, byte(life.Traits))
}

// ID returns the block's.
func (c *Contents) ID() uint64 { return c.block.ID }

// Life returns what the index knows of a series.
func (c *Contents) Life(id uint32) raw.Life {
	data := c.lives[lifeSize*int(binary.LittleEndian.Uint32(c.lifeIDs[4*int(id):])):][:lifeSize]
	at := func(i int) int64 { return int64(binary.LittleEndian.Uint64(data[8*i:])) }
	return raw.Life{Span: downsample.Span{Lo: at(0), Hi: at(1)}, RolledThrough: at(2), Traits: raw.Traits(data[24])}
}
