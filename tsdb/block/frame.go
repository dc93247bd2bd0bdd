package block

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const (
	framePlain = iota
	frameZstd
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		return must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(1<<20), zstd.WithAllLitEntropyCompression(true)))
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(runtime.GOMAXPROCS(0))))
	})
)

// must is for constructors that fail only on bad options.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A fileWriter appends frames to a file, and keeps the first error for finish.
type fileWriter struct {
	file    vfs.File
	size    int64
	pending []byte
	packed  []byte
	hash    xxh3.Hasher
	err     error

	// These are of the frame that is being written.
	start int64
	sum   uint32
}

const writeSize = 256 << 10

func (w *fileWriter) write(data []byte) {
	w.size += int64(len(data))
	if len(w.pending)+len(data) > writeSize {
		w.writeThrough(w.pending)
		w.pending = w.pending[:0]
	}
	if len(data) > writeSize {
		w.writeThrough(data)
	} else {
		w.pending = append(w.pending, data...)
	}
}

func (w *fileWriter) writeThrough(data []byte) {
	if w.err == nil {
		_, _ = w.hash.Write(data)
		_, w.err = w.file.Write(data)
	}
}

// frame writes the concatenation of parts, and returns the frame's size.
// Compressed bytes cannot be read in place, so they must save a good share.
func (w *fileWriter) frame(compress bool, parts ...[]byte) int64 {
	form := byte(framePlain)
	if compress {
		w.packed = w.packed[:0]
		for _, part := range parts {
			w.packed = append(w.packed, part...)
		}
		size := len(w.packed)
		if w.packed = compressor().EncodeAll(w.packed, w.packed); len(w.packed)-size <= size*7/8 {
			form, parts = frameZstd, [][]byte{w.packed[size:]}
		}
	}
	w.beginFrame(form)
	w.addToFrame(parts...)
	return w.endFrame()
}

func (w *fileWriter) beginFrame(form byte) {
	w.start, w.sum = w.size, 0
	w.addToFrame([]byte{form})
}

func (w *fileWriter) addToFrame(parts ...[]byte) {
	for _, part := range parts {
		w.write(part)
		w.sum = crc32.Update(w.sum, castagnoli, part)
	}
}

// endFrame returns the frame's size.
func (w *fileWriter) endFrame() int64 {
	w.write(binary.LittleEndian.AppendUint32(nil, w.sum))
	return w.size - w.start
}

func (w *fileWriter) finish() error {
	w.writeThrough(w.pending)
	if w.err == nil {
		w.err = w.file.Sync()
	}
	return w.err
}

// A file is a mapped file of frames.
type file struct {
	block *Block
	name  string
	size  uint64
	// It has either data or, in a cluster, remote.
	data   []byte
	remote vfs.Remote
}

func (f *file) use(mapping vfs.Mapping) {
	f.data, f.size = mapping.Bytes(), uint64(len(mapping.Bytes()))
	if remote, ok := mapping.(vfs.Remote); ok {
		f.remote, f.size = remote, uint64(remote.Len())
	}
}

// bytes returns a part of the file, which lies in *spare or, if that is nil, is valid while the block is held.
func (f *file) bytes(offset, size uint64, spare *[]byte) ([]byte, error) {
	switch {
	case size > f.size || offset > f.size-size:
		return nil, f.corrupt(offset, "frame runs past the end")
	case f.remote == nil:
		return f.data[offset : offset+size], nil
	case spare == nil:
		return f.remote.Keep(int64(offset), int64(size))
	}
	*spare = codec.Resize(*spare, int(size))
	_, err := f.remote.ReadAt(*spare, int64(offset))
	return *spare, err
}

func (f *file) corrupt(offset uint64, why string) error {
	return f.block.noteDamage(fmt.Errorf("%s at offset %d: %s: %w", f.name, offset, why, codec.ErrCorrupt))
}

// touch runs the first read of some mapped bytes. Where the disk cannot
// give them, that read is a fault, which would otherwise end the process.
func (f *file) touch(offset uint64, read func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover(); cause.(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = f.corrupt(offset, "the disk cannot read it")
		default:
			panic(cause)
		}
	}()
	read()
	return nil
}

// frame returns a frame's bytes, which lie in the file, in *spare or in *fetched. See bytes for a nil fetched.
func (f *file) frame(offset, size uint64, spare, fetched *[]byte) ([]byte, error) {
	if size < 5 {
		return nil, f.corrupt(offset, "frame is too short")
	}
	whole, err := f.bytes(offset, size, fetched)
	if err != nil {
		return nil, err
	}
	body := whole[:size-4]
	var intact bool
	if err := f.touch(offset, func() {
		intact = crc32.Checksum(body, castagnoli) == binary.LittleEndian.Uint32(whole[size-4:])
	}); err != nil {
		return nil, err
	}
	if !intact {
		return nil, f.corrupt(offset, "checksum mismatch")
	}
	if body[0] == framePlain {
		return body[1:], nil
	}
	if *spare, err = decompressor().DecodeAll(body[1:], (*spare)[:0]); err != nil {
		return nil, f.corrupt(offset, err.Error())
	}
	return *spare, nil
}
