package tsdb

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksumLine(data []byte) []byte {
	return fmt.Appendf(nil, "crc32c %08x\n", crc32.Checksum(data, castagnoli))
}

// writeChecked replaces a small file with a line of JSON and a line with its checksum.
func writeChecked[T any](fs vfs.FS, name string, content T) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return vfs.WriteFile(fs, name, slices.Concat(data, []byte("\n"), checksumLine(data)))
}

func readChecked[T any](fs vfs.FS, name string, content *T) error {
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
