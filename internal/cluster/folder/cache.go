package folder

import (
	"container/list"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/singleflight"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const (
	cacheSuffix = ".cached"

	// A cache has about chunksPerCache chunks or more, of a size within these bounds.
	chunksPerCache = 1024
	minChunkSize   = 16 << 10
	maxChunkSize   = 1 << 20
	minCacheBytes  = 16 * minChunkSize
	maxOpenChunks  = 1024
	// Whatever else the cache must hold, one part in so many is left to chunks, or every read would be a fetch.
	leastChunkShare = 4
)

// A Cache keeps chunks of objects on the disk, and drops those that were read longest ago.
// Readers get copies, so no chunk is ever in use, and each copy is checked: a chunk that the disk has
// damaged is fetched again.
//
// Its bound also covers what it cannot drop: files that are not uploaded yet, logs that are being
// replayed, and the indexes of open blocks. It is exceeded only if those take over three quarters of it.
type Cache struct {
	dir       string
	disk      vfs.FS
	maxBytes  int64
	chunkSize int64
	names     atomic.Uint64
	fetches   singleflight.Group

	fetched, damaged, unstored prometheus.Counter

	mu     sync.Mutex
	chunks map[string]map[int64]*chunk // by object and offset
	recent list.List                   // of those that can be dropped, the last read first
	// droppable are the bytes of recent, and held all others.
	droppable, held int64
	// open has the chunks whose files are, and the next to be closed at opened.
	open   [maxOpenChunks]*chunk
	opened int
}

type chunkID struct {
	key    string
	offset int64
}

// NewCache starts an empty cache in a folder. A node has one for all its shards. The registerer may be nil.
func NewCache(dir string, maxBytes int64, registerer prometheus.Registerer) (*Cache, error) {
	if maxBytes < minCacheBytes {
		return nil, fmt.Errorf("the cache must have at least %d KiB, not %d bytes", minCacheBytes>>10, maxBytes)
	}
	disk, err := vfs.Dir(dir)
	if err != nil {
		return nil, err
	}
	names, err := disk.List()
	for _, name := range names {
		if strings.HasSuffix(name, cacheSuffix) {
			err = errors.Join(err, disk.Remove(name))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("empty the cache: %w", err)
	}
	c := &Cache{dir: dir, disk: disk, maxBytes: maxBytes, chunks: map[string]map[int64]*chunk{}}
	c.chunkSize = min(max(int64(1)<<bits.Len64(uint64(maxBytes/chunksPerCache/2)), minChunkSize), maxChunkSize)
	c.register(promauto.With(registerer))
	return c, nil
}

func (c *Cache) register(metrics promauto.Factory) {
	const prefix = "rollcall_cluster_cache_"
	counter := func(name, help string) prometheus.Counter {
		return metrics.NewCounter(prometheus.CounterOpts{Name: prefix + name, Help: help})
	}
	gauge := func(name, help string, value func() int64) {
		metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help}, func() float64 {
			c.mu.Lock()
			defer c.mu.Unlock()
			return float64(value())
		})
	}
	c.fetched = counter("fetched_bytes_total", "Bytes that were read from the bucket because the cache lacked them.")
	c.damaged = counter("damaged_chunks_total", "Chunks that the disk did not give back as they were written.")
	c.unstored = counter("unstored_chunks_total", "Chunks that were fetched, and that the disk did not take.")
	gauge("bytes", "Bytes in the cache.", func() int64 { return c.droppable + c.held })
	gauge("held_bytes", "Bytes in the cache that cannot be dropped: indexes, logs to replay and files to upload.", func() int64 { return c.held })
}

// CheckDisk fails unless the disk takes a chunk.
func (c *Cache) CheckDisk() error {
	const key = "check"
	defer c.forget(key)
	return c.add(chunkID{key: key}, make([]byte, c.chunkSize), false)
}

func (c *Cache) newName() string { return fmt.Sprint(c.names.Add(1), cacheSuffix) }

// read copies from an offset in a chunk, which is fetched if need be.
func (c *Cache) read(id chunkID, p []byte, offset int64, fetch func() ([]byte, error)) error {
	if c.readStored(id, p, offset) {
		return nil
	}
	data, err, _ := c.fetches.Do(fmt.Sprint(id.key, " ", id.offset), func() (any, error) {
		data, err := fetch()
		if err != nil {
			return nil, err
		}
		if c.fetched.Add(float64(len(data))); c.add(id, data, false) != nil {
			c.unstored.Inc()
		}
		return data, nil
	})
	if data, ok := data.([]byte); ok {
		copy(p, data[offset:])
	}
	return err
}

func (c *Cache) readStored(id chunkID, p []byte, offset int64) bool {
	for {
		ch, file, err := c.find(id)
		if ch == nil {
			return false
		}
		if err == nil {
			err = ch.read(file, p, offset)
		}
		if errors.Is(err, os.ErrClosed) {
			continue // since it was found
		}
		if err != nil {
			c.damaged.Inc()
			c.mu.Lock()
			c.drop(ch)
			c.mu.Unlock()
		}
		return err == nil
	}
}

// find returns a chunk, or nil, and its file.
func (c *Cache) find(id chunkID) (_ *chunk, _ *os.File, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ch := c.chunks[id.key][id.offset]
	if ch == nil {
		return nil, nil, nil
	}
	if ch.place != nil {
		c.recent.MoveToFront(ch.place)
	}
	if ch.file == nil {
		c.open[c.opened].close()
		c.open[c.opened], c.opened = ch, (c.opened+1)%maxOpenChunks
		ch.file, err = os.Open(ch.path)
	}
	return ch, ch.file, err
}

// add stores a chunk. If it is held, it stays until its object is let go or forgotten.
func (c *Cache) add(id chunkID, data []byte, held bool) error {
	ch := newChunk(id, filepath.Join(c.dir, c.newName()), data)
	c.hold(ch.size)
	if err := os.WriteFile(ch.path, data, 0o600); err != nil {
		_ = os.Remove(ch.path) // only to free space
		c.hold(-ch.size)
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.chunks[id.key][id.offset]; old != nil {
		c.drop(old)
	}
	if c.chunks[id.key] == nil {
		c.chunks[id.key] = map[int64]*chunk{}
	}
	if c.chunks[id.key][id.offset] = ch; !held {
		c.makeDroppable(ch)
	}
	return nil
}

// hold makes room for bytes that cannot be dropped or, with a negative number, gives it back.
func (c *Cache) hold(bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held += bytes
	c.shrink()
}

// shrink, makeDroppable and drop run under mu.
func (c *Cache) shrink() {
	for c.droppable > max(c.maxBytes-c.held, c.maxBytes/leastChunkShare) {
		oldest, _ := c.recent.Back().Value.(*chunk)
		c.drop(oldest)
	}
}

func (c *Cache) makeDroppable(ch *chunk) {
	if ch.place == nil {
		ch.place, c.held, c.droppable = c.recent.PushFront(ch), c.held-ch.size, c.droppable+ch.size
	}
}

func (c *Cache) drop(ch *chunk) {
	if c.chunks[ch.key][ch.offset] != ch {
		return
	}
	c.makeDroppable(ch)
	c.recent.Remove(ch.place)
	c.droppable -= ch.size
	if delete(c.chunks[ch.key], ch.offset); len(c.chunks[ch.key]) == 0 {
		delete(c.chunks, ch.key)
	}
	ch.close()
	_ = os.Remove(ch.path) // at worst it takes space until the next start
}

// letGo lets the chunks of an object that has been uploaded be dropped.
func (c *Cache) letGo(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ch := range c.chunks[key] {
		c.makeDroppable(ch)
	}
	c.shrink()
}

// forget drops the chunks of an object.
func (c *Cache) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ch := range c.chunks[key] {
		c.drop(ch)
	}
}

// Close empties the cache, once the folders and stores that use it are closed.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, chunks := range c.chunks {
		for _, ch := range chunks {
			c.drop(ch)
		}
	}
}
