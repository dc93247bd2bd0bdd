// Package archive writes and reads the JSON Lines form of an export, from which
// the exported series can be made again.
//
// An archive is a header, then lines that each stand alone, then a line that
// says that nothing is missing. Archives may follow one another in a file.
//
//	{"rollcall":"export","version":1,"keyId":"…"}
//	{"metadata":{"metric":"m","type":"counter","help":"…"}}
//	{"labels":{…},"timestamps":[…],"values":[…],"starts":[…],"versions":[…]}
//	{"labels":{…},"timestamps":[…],"values":[…],"exemplars":[{…}]}
//	{"labels":{…},"fold":{…},"rows":[{…}]}
//	{"labels":{…},"fold":{…},"expiredThrough":…,"rows":[{…}],"timestamps":[…],"values":[…]}
//	{"rollcall":"end"}
//
// A line with labels is a [view.Piece]. Times are Unix milliseconds, and each of
// the 2^64 floats has a spelling of its own. docs/command-line.md lists the fields.
//
// The long lists are written and scanned by hand. All other parts are structs,
// which both directions share.
//
// Raw samples go back in through an [ingest.Writer], so that rules apply to them. Rows
// cannot be folded again, and keep the labels and the fold that they have.
package archive
