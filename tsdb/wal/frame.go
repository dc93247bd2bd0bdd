package wal

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

const (
	headerSize    = 16
	maxRecordSize = math.MaxInt32 - headerSize
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// appendFrame appends the frame that holds record at the given file offset,
// of a file that is known to be durable up to another.
func appendFrame(dst []byte, offset, durable int64, record []byte) []byte {
	start := len(dst)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(headerSize+len(record)))
	dst = binary.LittleEndian.AppendUint32(dst, crc32.Checksum(record, castagnoli))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(min(offset-durable, math.MaxUint32)))
	dst = binary.LittleEndian.AppendUint32(dst, headerChecksum(dst[start:], offset))
	return append(dst, record...)
}

func headerChecksum(header []byte, offset int64) uint32 {
	return crc32.Update(uint32(offset), castagnoli, header[:12])
}

// durableBefore returns how much of the file was known to be durable when the intact frame at offset was written.
func durableBefore(file []byte, offset int64) int64 {
	return offset - int64(binary.LittleEndian.Uint32(file[offset+8:]))
}

// readFrame returns the record at offset, if it is intact, and the next offset
// at which a frame could begin: past this one if its header can be trusted, and
// else one byte on. So a walk checksums no record's bytes twice.
func readFrame(file []byte, offset int64) (record []byte, next int64, ok bool) {
	frame := file[offset:]
	if len(frame) < headerSize {
		return nil, int64(len(file)), false
	}
	size := int64(binary.LittleEndian.Uint32(frame))
	if size < headerSize || binary.LittleEndian.Uint32(frame[12:]) != headerChecksum(frame, offset) {
		return nil, offset + 1, false
	}
	if size > int64(len(frame)) {
		return nil, int64(len(file)), false
	}
	record = frame[headerSize:size:size]
	return record, offset + size, binary.LittleEndian.Uint32(frame[4:]) == crc32.Checksum(record, castagnoli)
}
