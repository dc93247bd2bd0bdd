package folder

import (
	"container/list"
	"errors"
	"hash/crc32"
	"os"
	"slices"
	"sync"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// Each sector of a chunk has a checksum, so that a small read checks little more than it wants.
const sectorSize = 4 << 10

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	sectors    = sync.Pool{New: func() any { return new([]byte) }}
)

// A chunk is a part of an object, in a file of the cache.
type chunk struct {
	chunkID
	path string
	size int64
	sums []uint32

	// These are under the cache's mu.
	file  *os.File      // nil unless it is open
	place *list.Element // nil while the chunk is held
}

func newChunk(id chunkID, path string, data []byte) *chunk {
	ch := &chunk{chunkID: id, path: path, size: int64(len(data))}
	for sector := range slices.Chunk(data, sectorSize) {
		ch.sums = append(ch.sums, crc32.Checksum(sector, castagnoli))
	}
	return ch
}

func (ch *chunk) read(file *os.File, p []byte, offset int64) error {
	first, end := offset/sectorSize, (offset+int64(len(p))+sectorSize-1)/sectorSize
	buffer, _ := sectors.Get().(*[]byte)
	defer sectors.Put(buffer)
	*buffer = codec.Resize(*buffer, int(min(end*sectorSize, ch.size)-first*sectorSize))
	if _, err := file.ReadAt(*buffer, first*sectorSize); err != nil {
		return err
	}
	sums := ch.sums[first:]
	for sector := range slices.Chunk(*buffer, sectorSize) {
		if crc32.Checksum(sector, castagnoli) != sums[0] {
			return errors.New("checksum mismatch")
		}
		sums = sums[1:]
	}
	copy(p, (*buffer)[offset%sectorSize:])
	return nil
}

// close lets a read that has begun finish.
func (ch *chunk) close() {
	if ch != nil && ch.file != nil {
		_ = ch.file.Close() // it was only read
		ch.file = nil
	}
}

// A spool is a file that takes room in the cache until it is removed. It is written, and then mapped.
type spool struct {
	cache *Cache
	name  string
	file  vfs.File // nil once it is written
	size  int64
}

func (c *Cache) newSpool() (_ *spool, err error) {
	s := &spool{cache: c, name: c.newName()}
	s.file, err = c.disk.Create(s.name)
	return s, err
}

func (s *spool) Write(p []byte) (int, error) {
	s.cache.hold(int64(len(p)))
	s.size += int64(len(p))
	return s.file.Write(p)
}

func (s *spool) finish() (err error) {
	if s.file != nil {
		err, s.file = s.file.Close(), nil
	}
	return err
}

func (s *spool) mapped() (vfs.Mapping, error) {
	if err := s.finish(); err != nil {
		return nil, err
	}
	return s.cache.disk.Map(s.name)
}

func (s *spool) remove() error {
	defer s.cache.hold(-s.size)
	closeErr, err := s.finish(), s.cache.disk.Remove(s.name)
	if errors.Is(err, os.ErrNotExist) {
		err = nil // anyone may empty a cache
	}
	return errors.Join(closeErr, err)
}
