// Package downsample defines the summary, the one form in which Rollcall
// thinks of many samples at once. It does no I/O and takes no locks.
//
// A summary of some samples can be merged with the next one, and finished
// into a number. A raw sample, an hourly or daily rollup, a minute of events and
// a query's window are all summaries, so they are all held as [Rows], and
// [Rows.AppendMerged] is the one merge that sealing, compaction and queries share.
// A plain series' rows merge only when they are disjoint and in time order.
//
// A [Plan] tells which stored tier answers each stretch of a query's windows:
// days and hours where a window covers them whole, raw samples at its edges.
//
// A [Rule] turns samples into events, and the labels that would make too many
// series into a [Sketch] beside each row.
//
// Times are Unix milliseconds. A stretch of time excludes its start and includes
// its end, like a PromQL window.
package downsample
