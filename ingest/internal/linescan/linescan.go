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
	buffer, number, end := new(bytes.Buffer), 0, byte('\n')
	for ended := false; !ended; {
		_, err := io.CopyN(buffer, src, int64(MaxBytes-buffer.Len()))
		if ended = errors.Is(err, io.EOF); err != nil && !ended {
			return err
		}
		size := buffer.Len()
		if number == 0 && bytes.IndexByte(buffer.Bytes(), '\n') < 0 {
			end = '\r' // Elsewhere a carriage return may be part of a label.
		}
		if !ended {
			if size = bytes.LastIndexByte(buffer.Bytes(), end) + 1; size == 0 {
				return fmt.Errorf("line %d: the line is longer than %d MiB", number+1, MaxBytes>>20)
			}
		}
		for piece := buffer.Next(size); len(piece) > 0; {
			line := piece
			if i := bytes.IndexByte(piece, end); i >= 0 {
				line = piece[:i+1]
			}
			piece, number = piece[len(line):], number+1
			if line = trim(line); len(line) > 0 {
				do(number, line)
			}
		}
		if err := endPiece(); err != nil {
			return err
		}
	}
	return nil
}

func trim(line []byte) []byte {
	for len(line) > 0 && isSpace(line[len(line)-1]) {
		line = line[:len(line)-1]
	}
	for len(line) > 0 && isSpace(line[0]) {
		line = line[1:]
	}
	return line
}

func isSpace(c byte) bool { return c == '\n' || c == ' ' || c == '\r' || c == '\t' }
