package downsample

import (
	"bytes"
	"unsafe"
)

// Identical reports whether two columns have the same bits. Scans ask this for
// every series, and comparing bytes is several times quicker than slices.Equal.
func Identical[T int64 | float64](a, b []T) bool {
	return bytes.Equal(Bytes(a), Bytes(b))
}

// Bytes returns the memory of a column, for comparing or hashing.
func Bytes[T int64 | float64](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), 8*len(s))
}
