// Package block stores sealed series in immutable, checksummed files that are
// read through memory maps.
//
// A block is two files. The .raw file holds the fine tier, with a table for each
// day. The .roll file holds the hourly and daily rollups, with a table for each
// column, and ends with the index. So a query touches only the days, tiers and
// columns that it needs. Series are numbered by metric, then by target.
//
// A table maps IDs to records, in pages. Times are not kept with a series: all
// series of one target were scraped at the same moments, so each distinct column
// of times is stored once, and records refer to it.
//
//	frame      0 and bytes, or 1 and zstd; then CRC-32C of all that (uint32)
//	page       a frame: count (uvarint), ID gap and size (uvarints) of each record, the records
//	directory  for each page: first ID (uint32), size (uint32), offset (uint64)
//	.raw       pages
//	.roll      pages, the contents (a frame), its size (uint64), "RCBLOCK1"
//	contents   each led by its size: the index, each series' life (uint32), the distinct lives
//	           (span, rolled through: int64 each; traits: byte), a directory for each fixed table;
//	           then for each day its end (varint) and directory
//
//	times      count (uvarint), ints
//	samples    flags (byte), times' ID (uvarint), [starts], [histograms], [notes], floats
//	shape      count (uvarint), then ints: last times, last less first times, sample counts
//	column     floats, or nothing if they are as predicted from other columns
//	sketches   for each unique label, led by its size: where each row's sketch ends (ints), the sketches
//	events     each led by its size: shape, the columns, sketches
//
// Fixed-size integers are little-endian. Package codec describes ints and floats.
package block
