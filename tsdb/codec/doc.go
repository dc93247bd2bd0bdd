// Package codec packs columns of integers and floats without loss.
//
// Nearly every metric is a decimal: 0.53 is 53 hundredths. So a float column
// is turned into integers, and one integer packer serves values, timestamps and
// rollups alike. Whatever the decimal misses, from a rounding error in the last
// place to a NaN payload, is kept as a correction to the float's bits.
//
// A column does not record how many values it holds; its reader knows.
//
//	ints    first value (varint)
//	        then, for more than one value:
//	        form (byte): 0 constant, 1 steps from the value before, 2 offsets from the first
//	        divisor (uvarint), which all steps or offsets share
//	        a frame for each 128 of them
//	frame   width in bits (byte; +0x80 if there are outliers), base (varint),
//	        number - base in width bits each, least significant first
//	        outliers: count (byte), gaps between positions (a byte each), number - base (a varint each)
//	floats  a chunk for each 512 values, all but the last led by its size (uvarint);
//	        a first size of 0 means that one chunk of one value stands for all
//	chunk   decimal places (byte; 31 for raw bits, +0x20 if corrected), ints, corrections (ints)
//
// Chunks start on byte boundaries, so that series which move alike have equal
// bytes for a general compressor to find.
package codec
