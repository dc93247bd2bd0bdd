// Package wal is a write-ahead log: one file of opaque records, appended to by
// many goroutines and read back once, after a restart. A file is never
// reopened for writing.
//
// [Log.Append] hands a record to the operating system, and [Log.Sync] waits
// until it is durable. Callers that wait together share one fsync. The first
// failure ends the log: after a failed write the file ends in half a frame, and
// after a failed fsync the kernel may have dropped the bytes, so that a second
// fsync would report a success that is none.
//
// # Layout
//
// The file is a run of frames, with no header or padding. Numbers are little
// endian.
//
//	offset  bytes  field
//	0       4      size of the frame, these 12 bytes included
//	4       4      CRC-32C of the record
//	8       4      CRC-32C of bytes 0 to 7, starting from the low 32 bits of
//	               the frame's offset in the file instead of from 0
//	12      rest   the record
//
// No size is zero, so the zeros that a power loss can leave are never a frame.
// A header is checked without reading its record and is valid only at its own
// offset. That lets [Replay] search past a bad frame in linear time, to tell a
// torn tail from damage, without being fooled by a record that quotes a frame.
package wal
