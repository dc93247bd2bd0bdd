package codec

import (
	"encoding/binary"
	"math/bits"
)

// The entropy coder is a tabled asymmetric numeral system. Each state stands for
// a bin, and a bin has as many states as its weight. The more it has, the fewer bits
// lead from one of them to the next state. Two states take turns, so that the
// processor can work on both.
const (
	stateBits = 7
	numStates = 1 << stateBits
	// Bins are dealt out to the states in this stride, which is odd and so reaches all.
	stateStride = 79
)

// deal returns each state's bin, as its position among the weights.
func (m *model) deal() (owners [numStates]uint8) {
	var state uint
	for i, weight := range m.weights {
		for range weight {
			owners[state%numStates] = uint8(i)
			state += stateStride
		}
	}
	return owners
}

// A coder is a model with the scratch space of coding.
type coder struct {
	model
	moves []move
}

// append appends the numbers to which the model was last fitted.
func (m *coder) append(dst []byte, numbers []int64) []byte {
	type coding struct {
		least          int64
		width          uint8
		weight, offset uint8 // of its states in byBin
	}
	var codings [256]coding
	var byBin [numStates]uint8
	var offset uint8
	for i, weight := range m.weights {
		least, width := (m.first + bin(i)).span(m.shift)
		codings[uint8(m.first)+uint8(i)] = coding{least: m.centre + least, width: uint8(width), offset: offset}
		offset += weight
	}
	for state, owner := range m.deal() {
		c := &codings[uint8(m.first)+owner]
		byBin[c.offset+c.weight] = uint8(state)
		c.weight++
	}

	// Each state is found from the one that is to follow it.
	m.moves = Resize(m.moves, len(numbers))
	var state, other uint
	for i := len(numbers) - 1; i >= 0; i-- {
		b := uint8(binOf(numbers[i]-m.centre, m.shift))
		c, to := &codings[b], other+numStates
		width := uint(stateBits+1-bits.Len8(c.weight)) & 15
		if to>>width < uint(c.weight) {
			width--
		}
		m.moves[i] = move{b, uint8(to & (1<<(width&15) - 1)), uint8(width)}
		state, other = uint(byBin[(uint(c.offset)+to>>(width&15)-uint(c.weight))%numStates]), state
	}

	w := m.write(dst)
	w.write(uint64(state|other<<stateBits), 2*stateBits)
	for i, mv := range m.moves {
		c := &codings[mv.bin]
		w.write(uint64(mv.bits)|uint64(numbers[i]-c.least)<<(mv.width&63), int(mv.width+c.width))
	}
	return w.finish()
}

// A move is a number's bin, and the bits that lead from one state to the next.
type move struct{ bin, bits, width uint8 }

// A decoding is what a state tells: its bin, and how to read a move and a place in the bin.
type decoding struct {
	least, placeMask uint64
	next, moveMask   uint8
	moveWidth, width uint8
}

func (m *model) decodings(table *[numStates]decoding) {
	var ofBin [256]struct {
		least       int64
		width, rank uint8
	}
	for i, weight := range m.weights {
		least, width := (m.first + bin(i)).span(m.shift)
		ofBin[i].least, ofBin[i].width, ofBin[i].rank = m.centre+least, uint8(width), weight
	}
	for state, owner := range m.deal() {
		b, d := &ofBin[owner], &table[state]
		moveWidth := uint8(stateBits+1-bits.Len8(b.rank)) & 7
		d.least, d.placeMask = uint64(b.least), 1<<(b.width&63)-1
		d.next, d.moveMask = b.rank<<moveWidth-numStates, 1<<moveWidth-1
		d.moveWidth, d.width = moveWidth, moveWidth+b.width
		b.rank++
	}
}

// coded reads len(dst) numbers that a coder wrote.
func (r *Reader) coded(dst []int64) {
	var m model
	in, ok := m.read(r)
	if !ok {
		r.fail()
		return
	}
	var table [numStates]decoding
	m.decodings(&table)
	word := in.peek()
	state, other, at := uint8(word), uint8(word>>stateBits), in.at+2*stateBits
	for i := range dst {
		if from := at / 8; from+8 <= uint(len(in.bytes)) {
			word = binary.LittleEndian.Uint64(in.bytes[from:from+8]) >> (at % 8)
		} else {
			word = bitReader{in.bytes, at}.peek()
		}
		d := &table[state%numStates]
		dst[i] = int64(d.least + word>>(d.moveWidth&63)&d.placeMask)
		state, other, at = other, d.next+uint8(word)&d.moveMask, at+uint(d.width)
	}
	r.Take(uint64(at+7) / 8)
}
