package remotewrite

import (
	"encoding/binary"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

// fields walks the fields of one protobuf message. The first fault in any
// message of a request is kept in the decoder, and ends every walk.
type fields struct {
	d       *decoder
	message string // its name, for errors
	rest    []byte

	number  protowire.Number
	kind    protowire.Type
	scalar  uint64
	payload []byte
}

// walk starts a walk. Keep its result out of a for statement's header, where it
// would be copied for each field, at a cost that shows.
func (d *decoder) walk(message string, b []byte) fields {
	return fields{d: d, message: message, rest: b}
}

// next moves to the next field and reports whether there is one.
func (f *fields) next() bool {
	b := f.rest
	if len(b) == 0 || f.d.err != nil {
		return false
	}
	// Most fields have a small number and under 16 KiB of payload.
	if len(b) > 1 && b[0]&0x87 == byte(protowire.BytesType) && b[0] >= 1<<3 {
		start, size := 2, int(b[1])
		if size >= 0x80 && len(b) > 2 {
			start, size = 3, size&0x7f|int(b[2])<<7
		}
		if end := start + size; b[start-1] < 0x80 && end <= len(b) {
			f.number, f.kind = protowire.Number(b[0]>>3), protowire.BytesType
			f.payload, f.rest = b[start:end], b[end:]
			return true
		}
	}
	return f.nextOfAnyKind()
}

func (f *fields) nextOfAnyKind() bool {
	var n int
	if f.number, f.kind, n = protowire.ConsumeTag(f.rest); n > 0 {
		f.rest = f.rest[n:]
		switch f.kind {
		case protowire.VarintType:
			f.scalar, n = protowire.ConsumeVarint(f.rest)
		case protowire.Fixed64Type:
			f.scalar, n = protowire.ConsumeFixed64(f.rest)
		case protowire.BytesType:
			f.payload, n = protowire.ConsumeBytes(f.rest)
		default:
			n = protowire.ConsumeFieldValue(f.number, f.kind, f.rest)
		}
	}
	if n < 0 {
		f.d.corrupt(f.message, protowire.ParseError(n))
		return false
	}
	f.rest = f.rest[n:]
	return true
}

func (f *fields) bytes() []byte {
	if f.kind != protowire.BytesType {
		f.wrongKind()
		return nil
	}
	return f.payload
}

func (f *fields) varint() int64 {
	if f.kind != protowire.VarintType {
		f.wrongKind()
	}
	return int64(f.scalar)
}

func (f *fields) double() float64 {
	if f.kind != protowire.Fixed64Type {
		f.wrongKind()
	}
	return math.Float64frombits(f.scalar)
}

func (f *fields) wrongKind() {
	f.d.corrupt(f.message, fmt.Errorf("field %d has the wrong wire type, %d", f.number, f.kind))
}

func (d *decoder) corrupt(message string, cause error) {
	d.fail(fmt.Errorf("%w: invalid protobuf in a %s: %w", ingest.ErrMalformed, message, cause))
}

// The first bytes of the fields that the fast paths know.
const (
	labelTag  = fieldLabels<<3 | byte(protowire.BytesType)
	sampleTag = fieldSamples<<3 | byte(protowire.BytesType)
	valueTag  = 1<<3 | byte(protowire.Fixed64Type)
	timeTag   = 2<<3 | byte(protowire.VarintType)
)

// skipShort returns the offset after the fields at b[i:] that have this tag and
// a length of one byte. It is past the end of b if the last one is cut short.
func skipShort(b []byte, i int, tag byte) int {
	for i+1 < len(b) && b[i] == tag && b[i+1] < 0x80 {
		i += 2 + int(b[i+1])
	}
	return i
}

// skipSamples is skipShort for samples. Most are of one size, and a guess at that is quicker than to wait for each length.
func skipSamples(b []byte, i int) int {
	for i+1 < len(b) && b[i] == sampleTag && b[i+1] == usualSampleSize-2 {
		i += usualSampleSize
	}
	return skipShort(b, i, sampleTag)
}

const (
	usualSampleSize = 18
	runLength       = 64
)

// usualSamples decodes the Sample fields at the start of b while they have the shape
// that nearly all have: a value, left out if zero, and a time from 1971 to
// 2109, which takes six bytes. It returns how many, and their size.
func usualSamples(b []byte, times *[runLength]int64, values *[runLength]float64) (n, size int) {
	const withValue, withoutValue = uint32(sampleTag) | 16<<8 | uint32(valueTag)<<16, uint32(sampleTag) | 7<<8
	rest := b
	for ; n < runLength && len(rest) >= 9; n++ {
		var bits, x uint64
		next := rest
		switch start := binary.LittleEndian.Uint32(rest); {
		case start&0xff_ffff == withValue && len(rest) >= usualSampleSize:
			bits, x, next = binary.LittleEndian.Uint64(rest[3:]), binary.LittleEndian.Uint64(rest[10:]), rest[usualSampleSize:]
		case start&0xffff == withoutValue:
			x, next = binary.LittleEndian.Uint64(rest[1:]), rest[9:]
		}
		if x>>8&0x80_8080808080_ff != 0x00_8080808080_00|uint64(timeTag) {
			break
		}
		x >>= 16
		x = x&0x007f_007f_007f | x&0x7f00_7f00_7f00>>1
		times[n], values[n], rest = int64(x&0x3fff|x&0x3fff_0000>>2|x&0x3fff_0000_0000>>4), math.Float64frombits(bits), next
	}
	return n, len(b) - len(rest)
}
