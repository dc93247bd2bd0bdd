package tsdb

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/metadata"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const (
	metadataFileName = "metadata"
	// Past these limits, metadata is not kept, or its help is cut short.
	maxFamilies          = 100_000
	maxMetadataPerFamily = 8
	maxMetadataText      = 4096
)

type families = map[string][]metadata.Metadata

// A metadataFile holds what senders have said of their metrics. That seldom
// changes, so it is a file of its own that is replaced whole.
type metadataFile struct {
	known atomic.Pointer[families]
	// writtenAt is in Unix seconds.
	writtenAt atomic.Int64
}

type familyMetadata struct {
	family string
	metadata.Metadata
}

func (f *metadataFile) load(folder vfs.FS) error {
	known := families{}
	f.known.Store(&known)
	if err := readChecked(folder, metadataFileName, &known); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func isNew(known families, family string, m metadata.Metadata) bool {
	entries, ok := known[family]
	return (ok || len(known) < maxFamilies) && !slices.Contains(entries, m)
}

func (f *metadataFile) appendIfNew(dst []familyMetadata, family string, m metadata.Metadata) []familyMetadata {
	if m.Type == "" {
		m.Type = model.MetricTypeUnknown
	}
	blank := m == metadata.Metadata{Type: model.MetricTypeUnknown}
	room := maxMetadataText - len(family) - len(m.Unit)
	if 0 <= room && room < len(m.Help) {
		m.Help = strings.ToValidUTF8(m.Help[:room], "")
	}
	if blank || room < 0 || !isNew(*f.known.Load(), family, m) {
		return dst
	}
	// More descriptions than are kept would push each other out at every request.
	if len((*f.known.Load())[family]) == maxMetadataPerFamily && time.Now().Unix() < f.writtenAt.Load()+60 {
		return dst
	}
	m.Help, m.Unit = strings.Clone(m.Help), strings.Clone(m.Unit)
	return append(dst, familyMetadata{strings.Clone(family), m})
}

// add runs under writeMu.
func (f *metadataFile) add(folder vfs.FS, updates []familyMetadata) error {
	if len(updates) == 0 {
		return nil
	}
	known := maps.Clone(*f.known.Load())
	for _, u := range updates {
		if isNew(known, u.family, u.Metadata) {
			// The newest comes first, since that is the one that Grafana shows.
			older := known[u.family]
			known[u.family] = slices.Concat([]metadata.Metadata{u.Metadata}, older[:min(len(older), maxMetadataPerFamily-1)])
		}
	}
	if err := writeChecked(folder, metadataFileName, known); err != nil {
		return err
	}
	f.known.Store(&known)
	f.writtenAt.Store(time.Now().Unix())
	return nil
}

// Metadata returns what is known of each metric family. The caller must not change the lists.
func (db *DB) Metadata() map[string][]metadata.Metadata { return maps.Clone(*db.metadata.known.Load()) }
