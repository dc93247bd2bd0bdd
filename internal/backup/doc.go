// Package backup copies a running server's files to a folder or to S3, and makes a data folder of them again.
//
// A repository holds many backups, which share files:
//
//	files/DIGEST      a file's bytes, under their digest
//	backups/ID.json   a backup: the names, sizes and digests of its files
//	pending/ID.json   the same list, while its files are being copied
//
// Nothing is changed once it is written. A backup exists from the moment that its list
// is in backups, which comes last, so one that is interrupted harms no other, and the
// next one goes on from the files that it left. Every byte is checked against its
// digest before it gets its name, on the way in and on the way out.
//
// There are no locks. Pruning looks at files, then pending lists, then backups, which
// is against the order in which a backup moves; so it sees a list for every file in use.
package backup
