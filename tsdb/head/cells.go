package head

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// Streams grow in cells, each of which ends with the address of the next. Written bytes
// never move or change, so readers need no lock. Cells are small while streams are short,
// since each stream's last is half empty, and then large, since each is a cache miss to read.
const (
	smallCell  = 32
	largeCell  = 256
	linkSize   = 4
	longStream = 1 << 10
	slabSize   = 64 << 10
)

type slab [slabSize]byte

// cells is an arena that 32-bit addresses point into. Address 0 is no cell.
type cells struct {
	slabs []*slab
	next  uint32
	// Cells are large from this address on.
	largeFrom uint32
}

func newCells() cells { return cells{next: smallCell, largeFrom: math.MaxUint32} }

// enlargeIfLong has cells be large from the next slab on, if so many streams are long on average.
func (c *cells) enlargeIfLong(streams int) {
	if c.next > slabSize && int(c.next) > longStream*streams {
		c.largeFrom = min(c.largeFrom, uint32(len(c.slabs))*slabSize)
	}
}

func (c *cells) from(address uint32) []byte { return c.slabs[address/slabSize][address%slabSize:] }

// linkOf returns the address of the link in the cell that an address lies in.
func (c *cells) linkOf(address uint32) uint32 {
	if address >= c.largeFrom {
		return address&^(largeCell-1) + largeCell - linkSize
	}
	return address&^(smallCell-1) + smallCell - linkSize
}

func (c *cells) allocate() uint32 {
	cell := c.next
	if c.next = c.linkOf(cell) + linkSize; int(cell/slabSize) == len(c.slabs) {
		c.slabs = append(c.slabs, new(slab))
	}
	return cell
}

// writeUvarint writes at tail, and returns the next tail.
func (c *cells) writeUvarint(tail uint32, v uint64) uint32 {
	// The usual sizes take one store and no branch that is hard to foresee. What it
	// writes past the number, even over the place of the link, is not yet anyone's to read.
	if size := uint32(bits.Len64(v|1)+6) / 7; size <= linkSize && tail+size <= c.linkOf(tail) {
		spread := uint32(v&0x7f | v<<1&0x7f00 | v<<2&0x7f_0000 | v<<3&0x7f00_0000)
		binary.LittleEndian.PutUint32(c.from(tail), spread|0x80_8080>>(32-8*size))
		return tail + size
	}
	var room [binary.MaxVarintLen64]byte
	return c.write(tail, binary.AppendUvarint(room[:0], v))
}

func (c *cells) write(tail uint32, data []byte) uint32 {
	for {
		n := copy(c.from(tail)[:c.linkOf(tail)-tail], data)
		if tail, data = tail+uint32(n), data[n:]; len(data) == 0 {
			return tail
		}
		next := c.allocate()
		binary.LittleEndian.PutUint32(c.from(tail), next)
		tail = next
	}
}

// appendStream appends the bytes from the cell at first up to tail.
func (c *cells) appendStream(dst []byte, first, tail uint32) []byte {
	const smallSpace, largeSpace = smallCell - linkSize, largeCell - linkSize
	// A stream's addresses rise.
	for tail > first+smallSpace && first < c.largeFrom {
		cell := (*[smallCell]byte)(c.from(first))
		// Copying halves takes two moves each, where append or the whole would call memmove.
		dst = slices.Grow(dst, smallCell)
		to := dst[len(dst) : len(dst)+smallCell]
		*(*[16]byte)(to), *(*[16]byte)(to[16:]) = [16]byte(cell[:]), [16]byte(cell[16:])
		dst, first = dst[:len(dst)+smallSpace], binary.LittleEndian.Uint32(cell[smallSpace:])
	}
	for tail > first+largeSpace {
		cell := c.from(first)
		dst, first = append(dst, cell[:largeSpace]...), binary.LittleEndian.Uint32(cell[largeSpace:])
	}
	return append(dst, c.from(first)[:tail-first]...)
}
