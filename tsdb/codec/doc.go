// Package codec packs columns of integers and floats without loss.
//
// Nearly every metric is a decimal: 0.53 is 53 hundredths. So a float column
// is turned into integers, and one integer packer serves values, timestamps and
// rollups alike. Whatever the decimal misses, from a rounding error in the last
// place to a NaN payload, is kept as a correction to the float's bits.
//
// Packing gives a run of numbers one width, which suits noise of one size. Durations
// and bursts are of all sizes, so a tight encoder may instead entropy-code the rough
// size of each number, and spell out only the rest.
//
// A column does not record how many values it holds; its reader knows.
//
// Chunks start on byte boundaries, so that series which move alike have equal
// bytes for a general compressor to find. docs/file-format.md has the layout.
package codec
