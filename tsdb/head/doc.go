// Package head holds the samples that have been logged but not yet sealed.
//
// A [Catalog] names series: it maps label sets, and the hashes by which ingest
// knows them, to IDs. A [Head] holds the samples of one log, as a stream of
// tokens for each series in the order of writing; readers sort what came late.
// Heads follow one another as logs are sealed, and share a catalog until too many
// of its series have stopped; then the rest move to a new one. Both live in flat arrays
// that hold no pointers.
//
// A token is a uvarint. An even one is a sample, one interval after the last, whose
// decimal digits differ from the last by the zigzag number above that bit. An odd one
// has a tag in the next three bits and an argument above them:
//
//	0 repeat    that many samples with the last value
//	1 interval  the interval changes by this much (zigzag)
//	2 places    digits start from 0 again, with one decimal place fewer than this;
//	            or, if it is 0, a sample whose eight bytes follow
//	3 late      the next sample alone is this much later than its interval says (zigzag)
//	4 start     the next sample's start time lies this far before it (zigzag)
//	5 note      so many bytes follow, which belong to the next sample
//	6 histogram likewise, and they are a histogram
//	7 jump      as late, but those after it are later too
//
// Times begin at that of the head's first sample. So a steady constant costs nothing, and most counters a byte or two a sample.
package head
