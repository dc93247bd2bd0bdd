// Package promql answers PromQL, with Prometheus's results, from rollups wherever it can.
//
// Prometheus's own parser reads the query. The planner then walks it from the leaves
// and computes what it knows how to: selectors, range functions, unique counts, and
// the aggregations, operators, functions and subqueries above them. Each result is a table, which takes the
// place of its subtree. Prometheus's engine evaluates whatever is left, on those
// tables and on raw samples, so the planner is free to decline anything unusual, and
// the engine is the oracle for everything that it does not decline.
//
// The heart is the scan. It reads each series as rows, which are raw samples at the
// edges of windows and rollups between them, merges the rows of each window into one
// summary, and finishes that into a number. Series are scanned on all cores, straight
// into their groups' accumulators, and labels are built only for the output.
//
// Where raw samples have expired, windows move to whole hours; see windows.go.
//
// In a cluster the planner is the same, and only its source differs (source.go). The
// owners of the shards run the scans, and send what the scan's workers would hand in:
// accumulators and sketches for each group, and series only where nothing aggregates
// them. The asked node's side begins in cluster.go, and an owner's in owner.go. Each
// cluster_*.go has both sides of some requests, and wire.go spells their fields.
package promql
