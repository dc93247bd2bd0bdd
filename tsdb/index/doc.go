// Package index finds series by their labels.
//
// A [Table] is the mutable side: it gives each distinct label set an ID, in a few
// flat arrays that the collector need not scan. [View.Build] turns any of its
// series into an immutable index, which a [Reader] searches in place. Blocks
// store one such index each, and the head keeps a few in memory. A small one
// may be stored as its outline, and built again by [FromOutline].
//
// A pair is a label's name and value, each led by its length (uvarint), and a label
// set is its pairs in order of name. An index numbers its pairs in sorted order,
// so the values of one name are a range, and so are those with one prefix.
//
// docs/file-format.md has the layout.
package index
