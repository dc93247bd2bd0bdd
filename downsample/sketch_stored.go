package downsample

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

// A stored sketch has one of three forms. The set of hashes decides which, and
// every byte of it. Numbers and bit strings are little endian. The caller keeps
// the length, and a checksum too: most damage just spells another sketch.
// docs/file-format.md has the layouts, in which L is sketchKeyLimit.
const (
	maxShortKeys = 15
	maxShortSize = 3*maxShortKeys + 1

	maxNibble       = 15
	maxDenseBase    = maxRank - maxNibble
	denseNibbleSize = registerCount / 2
)

var errImpossibleKey = errors.New("a key is out of order or out of range")

// AppendStored appends the sketch's stored form to dst: the same bytes for the
// same set of hashes, and none for an empty sketch. The form does not record
// its own length.
func (s *Sketch) AppendStored(dst []byte) []byte {
	if s.dense {
		return appendDenseSketch(dst, s.registers)
	}
	if len(s.keys) <= maxShortKeys {
		return appendShortSketch(dst, s.keys)
	}
	dense := libraryWouldBeDense(s.keys)
	scratch := borrowSketchScratch()
	defer scratch.release()
	if dense {
		scratch.registers.setTo(s.keys)
		return appendDenseSketch(dst, &scratch.registers)
	}
	return appendEliasFanoSketch(dst, scratch.sorted(s.keys))
}

// MergeStored adds all that a stored sketch has counted. After an error s is
// still usable, but may have taken in a part of it.
func (s *Sketch) MergeStored(stored []byte) error {
	var err error
	if len(stored) <= maxShortSize {
		err = s.mergeShort(stored)
	} else if count := int(binary.LittleEndian.Uint16(stored)); count > 0 {
		err = s.mergeEliasFano(count, stored[2:])
	} else {
		err = s.mergeDense(stored[2], stored[3:])
	}
	if err != nil {
		return fmt.Errorf("damaged sketch of %d bytes: %w", len(stored), err)
	}
	return nil
}

func appendShortSketch(dst []byte, unsorted []sketchKey) []byte {
	var buffer [maxShortKeys]sketchKey
	keys := append(buffer[:0], unsorted...)
	slices.Sort(keys)
	var counts byte
	for i, key := range keys {
		dst = append(dst, byte(key), byte(key>>8), byte(key>>16))
		if key < 1<<24 {
			counts++
		}
		if key < firstRareKey {
			counts += 1 << 4
		}
		keys[i] = key % (1 << 24)
	}
	if counts != guessShortCounts(keys) {
		dst = append(dst, counts)
	}
	return dst
}

// guessShortCounts returns the last byte of a short sketch that leaves it out.
func guessShortCounts(lows []sketchKey) byte {
	rising := min(1, len(lows))
	for rising < len(lows) && lows[rising] > lows[rising-1] {
		rising++
	}
	return byte(len(lows)<<4 | rising)
}

func (s *Sketch) mergeShort(stored []byte) error {
	var buffer [maxShortKeys]sketchKey
	keys := buffer[:0]
	for ; len(stored) >= 3; stored = stored[3:] {
		keys = append(keys, sketchKey(stored[0])|sketchKey(stored[1])<<8|sketchKey(stored[2])<<16)
	}
	counts := guessShortCounts(keys)
	if len(stored) > 0 {
		counts = stored[0]
	}
	lower, common := int(counts&maxNibble), int(counts>>4)
	if len(stored) > 1 || len(stored) > 0 && len(keys) == 0 || lower > common || common > len(keys) {
		return errors.New("its length does not fit its keys")
	}
	var last sketchKey
	for i, key := range keys {
		if i >= lower {
			key += 1 << 24
		}
		if i >= common {
			key += 1 << 24
		}
		if key <= last || !key.valid() {
			return errImpossibleKey
		}
		keys[i], last = key, key
	}
	s.addKeys(keys)
	return nil
}

// eliasFanoLayout returns the number of low bits in each key, and the bytes in
// the two parts.
func eliasFanoLayout(count int) (width uint, highSize, lowSize int) {
	w := bits.Len(uint(sketchKeyLimit/count)) - 1
	return uint(w), (count + sketchKeyLimit>>w + 7) / 8, (count*w + 7) / 8
}

func appendEliasFanoSketch(dst []byte, sorted []sketchKey) []byte {
	width, highSize, lowSize := eliasFanoLayout(len(sorted))
	dst = binary.LittleEndian.AppendUint16(dst, uint16(len(sorted)))
	start := len(dst)
	dst = slices.Grow(dst, highSize+lowSize)[:start+highSize]
	highs := dst[start:]
	clear(highs)
	var pending uint64
	var pendingBits uint
	for i, key := range sorted {
		position := uint(i) + uint(key>>width)
		highs[position/8] |= 1 << (position % 8)
		pending |= uint64(key&(1<<width-1)) << pendingBits
		for pendingBits += width; pendingBits >= 8; pendingBits -= 8 {
			dst = append(dst, byte(pending))
			pending >>= 8
		}
	}
	if pendingBits > 0 {
		dst = append(dst, byte(pending))
	}
	return dst
}

func (s *Sketch) mergeEliasFano(count int, body []byte) error {
	width, highSize, lowSize := eliasFanoLayout(count)
	if count > maxSparseKeys || len(body) != highSize+lowSize {
		return fmt.Errorf("its length does not fit %d keys", count)
	}
	s.expect(count)
	var buffer [keyBatchSize]sketchKey
	reader := eliasFanoReader{body: body, highSize: highSize, count: count, width: width}
	for reader.offset < highSize {
		batch, err := reader.next(&buffer)
		if err != nil {
			return err
		}
		s.addKeys(batch)
	}
	if reader.index != count {
		return fmt.Errorf("it has %d keys, not %d", reader.index, count)
	}
	return nil
}

type eliasFanoReader struct {
	body            []byte
	highSize, count int
	width           uint

	offset int // of the next word of high bits
	index  int // of the next key
	last   sketchKey
}

// next decodes as many words of high bits as fit in the buffer.
func (r *eliasFanoReader) next(buffer *[keyBatchSize]sketchKey) ([]sketchKey, error) {
	filled := 0
	for ; r.offset < r.highSize; r.offset += 8 {
		// The low bits follow and are longer than a word, so this stays in bounds.
		word := binary.LittleEndian.Uint64(r.body[r.offset:])
		if left := r.highSize - r.offset; left < 8 {
			word &= 1<<(8*left) - 1
		}
		if filled+bits.OnesCount64(word) > len(buffer) {
			break
		}
		for zeros := 8*r.offset - r.index; word != 0; word &= word - 1 {
			buffer[filled] = sketchKey(zeros + bits.TrailingZeros64(word) - filled)
			filled++
		}
	}
	if r.index+filled > r.count {
		return nil, fmt.Errorf("it has more than %d keys", r.count)
	}
	return buffer[:filled], r.addLowBits(buffer[:filled])
}

// addLowBits turns the high bits of the next keys into whole keys.
func (r *eliasFanoReader) addLowBits(keys []sketchKey) error {
	body, width, last := r.body, r.width%32, r.last
	mask := sketchKey(1)<<width - 1
	position := uint(8*r.highSize) + uint(r.index)*width
	for i, high := range keys {
		// Reading the four bytes that end with the key's last one never runs
		// past the sketch.
		end := (position + width + 7) / 8
		low := binary.LittleEndian.Uint32(body[end-4:end]) >> ((position - 8*end) % 32)
		key := high<<width | sketchKey(low)&mask
		if key <= last || !key.valid() {
			return errImpossibleKey
		}
		keys[i], last = key, key
		position += width
	}
	r.index, r.last = r.index+len(keys), last
	return nil
}

func appendDenseSketch(dst []byte, r *registers) []byte {
	base := min(slices.Min(r[:]), maxDenseBase)
	dst = append(slices.Grow(dst, 3+denseNibbleSize), 0, 0, base)
	for i := range denseNibbleSize {
		dst = append(dst, min(r[i]-base, maxNibble)|min(r[i+denseNibbleSize]-base, maxNibble)<<4)
	}
	for i, rank := range r {
		if rank > base+maxNibble {
			dst = append(dst, byte(i), byte(i>>8), rank)
		}
	}
	return dst
}

func (s *Sketch) mergeDense(base uint8, body []byte) error {
	if len(body) < denseNibbleSize || (len(body)-denseNibbleSize)%3 != 0 {
		return errors.New("its length does not fit its registers")
	}
	if base > maxDenseBase {
		return fmt.Errorf("its registers start at %d", base)
	}
	s.makeDense()
	r := s.registers
	r.mergeNibbles((*[denseNibbleSize]byte)(body), base)
	for outlier := range slices.Chunk(body[denseNibbleSize:], 3) {
		register, rank := binary.LittleEndian.Uint16(outlier), outlier[2]
		if register >= registerCount || rank > maxRank || rank <= base+maxNibble {
			return fmt.Errorf("it sets register %d to %d", register, rank)
		}
		r[register] = max(r[register], rank)
	}
	return nil
}

func (r *registers) mergeNibbles(nibbles *[denseNibbleSize]byte, base uint8) {
	const lowNibbles = maxNibble * everyByte
	bases := uint64(base) * everyByte
	lower, upper := (*[denseNibbleSize]uint8)(r[:]), (*[denseNibbleSize]uint8)(r[denseNibbleSize:])
	for i := 0; i <= denseNibbleSize-8; i += 8 {
		word := binary.LittleEndian.Uint64(nibbles[i : i+8])
		raiseEightRegisters(lower[i:i+8], word&lowNibbles+bases)
		raiseEightRegisters(upper[i:i+8], word>>4&lowNibbles+bases)
	}
}
