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
// of times is stored once, and records refer to it. A record may likewise hold only
// how its values differ from those of an earlier series, its base.
//
// docs/file-format.md has the layout.
package block
