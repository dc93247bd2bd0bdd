package codec

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// A bin is a range of distances from a centre. Bins 0 to 3 are 1<<shift wide, and
// from there each two are twice as wide as the last. Negative bins mirror them.
type bin int8

const (
	// A move and a number's place in its bin must fit in one 64-bit load.
	maxPlaceBits = maxNarrowWidth - stateBits
	// A model is centred by so many of its numbers.
	sampleLen = 32
	// What a coded column takes besides its weights and numbers, about.
	codedOverhead = 7
)

func binOf(distance int64, shift int) bin {
	sign := distance >> 63
	steps := uint64(distance^sign) >> (shift & 63)
	doublings := bits.Len64(steps >> 2)
	return bin(int64(2*doublings+int(steps>>(doublings&63))) ^ sign)
}

// span returns a bin's least distance, and the bits that tell apart those in it.
func (b bin) span(shift int) (least int64, width int) {
	mirrored := int(max(b, ^b))
	doublings := max(mirrored/2-1, 0)
	least, width = int64(mirrored-2*doublings), doublings+shift
	if b < 0 {
		least = ^least
	}
	return least << width, width
}

// A model says how likely a number is to lie in each bin.
type model struct {
	centre int64
	shift  int
	first  bin
	// weights are those of the bins from first on. They add up to numStates.
	weights []uint8
	space   [256]uint8
}

// fit models numbers, and returns about how many bytes they would take.
func (m *model) fit(numbers []int64) (size int, ok bool) {
	m.centre, m.shift = densest(numbers)
	var counts [256]int32
	centre, shift := m.centre, m.shift
	var first, last bin
	for _, number := range numbers {
		b := binOf(number-centre, shift)
		first, last = min(first, b), max(last, b)
		counts[int(b)+128]++
	}
	used := counts[int(first)+128 : int(last)+129]
	if _, widest := max(^first, last).span(shift); widest > maxPlaceBits || len(used) > numStates {
		return 0, false
	}
	m.first, m.weights = first, m.space[:len(used)]
	apportion(m.weights, used, len(numbers))

	var total float32
	for i, weight := range m.weights {
		_, width := (first + bin(i)).span(shift)
		total += float32(used[i])*(float32(width)+binBits[weight]) + float32(2*bits.Len8(weight+1)-1)
	}
	return int(total)/8 + codedOverhead, true
}

// binBits is what it costs to name a bin of each weight.
var binBits = func() (costs [numStates + 1]float32) {
	for weight := 1; weight <= numStates; weight++ {
		costs[weight] = float32(stateBits - math.Log2(float64(weight)))
	}
	return costs
}()

// densest finds where some of the numbers lie closest together, and a width of bin to suit.
func densest(numbers []int64) (centre int64, shift int) {
	var sample [sampleLen]int64
	for i := range sample {
		sample[i] = numbers[i*len(numbers)/len(sample)]
	}
	slices.Sort(sample[:])
	const crowd = 5
	least := uint64(math.MaxUint64)
	for i, lo := range sample[:len(sample)-crowd] {
		if gap := uint64(sample[i+crowd] - lo); gap <= least {
			centre, least = sample[i+crowd/2], gap
		}
	}
	return centre, max(bits.Len64(least)-1, 0)
}

// apportion shares numStates among counts, and gives some to each that is not 0.
func apportion(weights []uint8, counts []int32, total int) {
	left := numStates
	for i, count := range counts {
		weights[i] = uint8(max((int(count)*numStates+total/2)/total, min(int(count), 1)))
		left -= int(weights[i])
	}
	for left != 0 {
		step, best, bestGain := max(-1, min(left, 1)), 0, float32(math.Inf(-1))
		for i, weight := range weights {
			if next := int(weight) + step; weight > 0 && next > 0 {
				if gain := float32(counts[i]) * (binBits[weight] - binBits[next]); gain > bestGain {
					best, bestGain = i, gain
				}
			}
		}
		weights[best] += uint8(step)
		left -= step
	}
}

func (m *model) write(dst []byte) bitWriter {
	w := bitWriter{bytes: append(binary.AppendVarint(dst, m.centre), byte(m.shift), byte(m.first))}
	for _, weight := range m.weights {
		// Elias's gamma code, of the weight plus one.
		n := uint64(weight) + 1
		low := bits.Len64(n) - 1
		w.write((n^1<<low)<<(low+1)|1<<low, 2*low+1)
	}
	return w
}

// read undoes write, and returns the bits that follow.
func (m *model) read(r *Reader) (in bitReader, ok bool) {
	m.centre, m.shift, m.first = r.Varint(), int(r.Byte()), bin(r.Byte())
	in, m.weights = bitReader{bytes: r.Rest()}, m.space[:0]
	for b, left := int(m.first), uint64(numStates); left > 0; b++ {
		word := in.peek()
		low := min(bits.TrailingZeros64(word), stateBits+1)
		weight := word>>(low+1)&(1<<low-1) + 1<<low - 1
		if _, width := bin(b).span(m.shift); weight > left || b > math.MaxInt8 || width > maxPlaceBits {
			return in, false
		}
		in.at += uint(2*low + 1)
		m.weights, left = append(m.weights, uint8(weight)), left-weight
	}
	return in, true
}
