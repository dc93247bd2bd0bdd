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
// No frame's size is zero, so the zeros that a power loss can leave are never a frame.
// A header is checked without reading its record and is valid only at its own
// offset. That lets [Replay] search past a bad frame in linear time, without being
// fooled by a record that quotes a frame. Each header says how much of the file was
// durable, which tells damage from a torn tail. docs/file-format.md has the layout.
package wal
