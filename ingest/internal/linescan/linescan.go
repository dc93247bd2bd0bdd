// Package linescan walks a text of any length, in pieces of whole lines.
package linescan

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// MaxBytes limits a line, and is the size of a piece.
const MaxBytes = 1 << 20

// Each passes every line that is not blank to do, with its number and without the space
// around it. A line stays valid until the next call of endPiece, whose error ends the walk.
func Each(src io.Reader, do func(number int, line []byte), endPiece func() error) error {
	buffer, number := new(bytes.Buffer), 0
	for ended := false; !ended; {
		_, err := io.CopyN(buffer, src, int64(MaxBytes-buffer.Len()))
		if ended = errors.Is(err, io.EOF); err != nil && !ended {
			return err
		}
		size := buffer.Len()
		if !ended {
			if size = bytes.LastIndexByte(buffer.Bytes(), '\n') + 1; size == 0 {
				return fmt.Errorf("line %d: the line is longer than %d MiB", number+1, MaxBytes>>20)
			}
		}
		for line := range bytes.Lines(buffer.Next(size)) {
			number++
			if line = bytes.Trim(line, " \t\r\n"); len(line) > 0 {
				do(number, line)
			}
		}
		if err := endPiece(); err != nil {
			return err
		}
	}
	return nil
}
