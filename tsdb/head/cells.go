package head

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Streams grow in small cells, each of which ends with the address
// of the next. Written bytes never move or change, so readers need no lock.
const (
	cellSize  = 32
	cellSpace = cellSize - 4
	slabSize  = 64 << 10
)

type slab [slabSize]byte

// cells is an arena that 32-bit addresses point into. Address 0 is no cell.
type cells struct {
	slabs []*slab
	next  uint32
}

func (c *cells) cell(address uint32) *[cellSize]byte {
	return (*[cellSize]byte)(c.slabs[address/slabSize][address%slabSize&^(cellSize-1):])
}

func (c *cells) allocate() uint32 {
	c.next += cellSize
	if int(c.next/slabSize) == len(c.slabs) {
		c.slabs = append(c.slabs, new(slab))
	}
	return c.next
}

// writeByte writes at tail, and returns the next tail.
func (c *cells) writeByte(tail uint32, b byte) uint32 {
	if tail%cellSize == cellSpace {
		tail = c.link(tail)
	}
	c.slabs[tail/slabSize][tail%slabSize] = b
	return tail + 1
}

func (c *cells) link(tail uint32) uint32 {
	next := c.allocate()
	binary.LittleEndian.PutUint32(c.cell(tail)[cellSpace:], next)
	return next
}

func (c *cells) writeUvarint(tail uint32, v uint64) uint32 {
	// The usual sizes take one store and no branch that is hard to foresee. What it
	// writes past the number, even over the place of the link, is not yet anyone's to read.
	if size := uint32(bits.Len64(v|1)+6) / 7; size <= 4 && tail%cellSize+size <= cellSpace {
		spread := uint32(v&0x7f | v<<1&0x7f00 | v<<2&0x7f_0000 | v<<3&0x7f00_0000)
		binary.LittleEndian.PutUint32(c.slabs[tail/slabSize][tail%slabSize:], spread|0x80_8080>>(32-8*size))
		return tail + size
	}
	for ; v >= 0x80; v >>= 7 {
		tail = c.writeByte(tail, byte(v)|0x80)
	}
	return c.writeByte(tail, byte(v))
}

func (c *cells) write(tail uint32, data []byte) uint32 {
	for len(data) > 0 {
		if tail%cellSize == cellSpace {
			tail = c.link(tail)
		}
		n := copy(c.cell(tail)[tail%cellSize:cellSpace], data)
		tail, data = tail+uint32(n), data[n:]
	}
	return tail
}

// appendStream appends the bytes from the cell at first up to tail.
func (c *cells) appendStream(dst []byte, first, tail uint32) []byte {
	for first/cellSize != tail/cellSize {
		cell := c.cell(first)
		// Copying halves takes two moves each, where append or the whole would call memmove.
		dst = slices.Grow(dst, cellSize)
		to := dst[len(dst) : len(dst)+cellSize]
		*(*[16]byte)(to), *(*[16]byte)(to[16:]) = [16]byte(cell[:]), [16]byte(cell[16:])
		dst = dst[:len(dst)+cellSpace]
		first = binary.LittleEndian.Uint32(cell[cellSpace:])
	}
	return append(dst, c.cell(first)[:tail%cellSize]...)
}
