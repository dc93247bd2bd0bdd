package tsdb

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// The files that nothing could make up for have a second copy.
const copySuffix = ".copy"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksumLine(data []byte) []byte {
	return fmt.Appendf(nil, "crc32c %08x\n", crc32.Checksum(data, castagnoli))
}

// checked returns the content of a small file: a line of JSON and a line with its checksum.
func checked[T manifest | families | Damage](content T) []byte {
	data, err := json.Marshal(content)
	if err != nil {
		panic(err) // these types have only strings and integers
	}
	return slices.Concat(data, []byte("\n"), checksumLine(data))
}

func writeChecked[T manifest | families | Damage](fs vfs.FS, name string, content T) error {
	return vfs.WriteFile(fs, name, checked(content))
}

func readChecked[T manifest | families | Damage](fs vfs.FS, name string, content *T) error {
	file, err := vfs.ReadFile(fs, name)
	if err != nil {
		return err
	}
	data, checksum, _ := bytes.Cut(file, []byte("\n"))
	if !bytes.Equal(checksum, checksumLine(data)) {
		return fmt.Errorf("%s: checksum mismatch: %w", name, ErrCorrupt)
	}
	return json.Unmarshal(data, content)
}

// keepDamaged moves a small file out of the way of its successor, and tells of it.
func (db *DB) keepDamaged(name, remedy string) {
	if db.fs.Rename(name, name+noteSuffix) == nil {
		remedy += ", and is kept as " + name + noteSuffix
	}
	db.mended = append(db.mended, name+" "+remedy)
	db.opts.Logger.Error("a file is damaged or missing: it "+remedy, "file", name)
}
