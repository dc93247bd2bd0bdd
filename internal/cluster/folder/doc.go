// Package folder is a vfs.FS for one shard, on which an ordinary tsdb.DB runs with nothing of
// value on the node's disk. A file's name decides where it lies:
//
//	N.log                    in the shard's JetStream stream
//	N.raw, N.roll, N.ledger  in the bucket, an object each, read through the node's [Cache]
//	reserve, *.copy          nowhere: they guard against a full or a bad disk
//	manifest and the rest    inside the directory
//
// # The bucket
//
//	PREFIX/directory                 JSON in a zstd frame: see the type directory
//	PREFIX/files/EPOCH-OWNER-N-NAME  written once, under a key that is never used again
//
// The directory changes only by a conditional write. A small file is durable once it has its final
// name. An object is uploaded by Sync, and named by the next directory, so never after the manifest
// that needs it. That leaves SyncDir nothing to do, and logs need no bucket. A write whose outcome
// is unknown is overruled by the next, and until then nothing is deleted.
//
// # The stream
//
// A message is some bytes of one log, or a marker, which has no name and no bytes:
//
//	uvarint  the epoch of the owner
//	uvarint  the length of the log's name, and the name
//	uvarint  the offset in the log; 0 begins it
//	byte     0 for plain bytes, 1 for a block of S2
//	         the bytes
//
// Each is published on the condition that it follows the owner's last. Only one is ever in flight:
// were there two, a rival's marker could take the place of the first, and so let the second in.
// The directory says from which message on the stream is needed, and only then is the rest trimmed.
//
// # Owners
//
// [Take] raises the epoch in the directory, which fences off a former owner's manifest. It adds
// a marker to the stream, which fences off its logs, and reads all that came before. It then writes
// the directory again, which proves that nobody has come since. None of this rests on a clock.
//
// A folder that is fenced off, or cannot learn what became of a message, is broken for good.
// A failure of the bucket only fails the call. Either is a tsdb.ErrUnavailable, and never damage.
package folder
