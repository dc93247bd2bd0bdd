package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

var sampleRecords = []string{"first", "", "the third record", "last"}

func framed(records ...string) []byte {
	var file []byte
	for _, record := range records {
		file = appendFrame(file, int64(len(file)), []byte(record))
	}
	return file
}

func holding(tb testing.TB, file []byte) vfs.FS {
	tb.Helper()
	folder := vfs.NewMem()
	check(tb, vfs.WriteFile(folder, logName, file))
	return folder
}

func wantReplay(t *testing.T, file []byte, records []string, damaged bool) {
	t.Helper()
	offset := int64(len(framed(records...)))
	want := Tail{Offset: offset, Bytes: int64(len(file)) - offset, Damaged: damaged}
	if got, tail := replay(t, holding(t, file)); !slices.Equal(got, records) || tail != want {
		t.Fatalf("%.200x: replayed %q with tail %+v, want %q with %+v", file, got, tail, records, want)
	}
}

// recordsBefore returns the sample records that end at or before offset.
func recordsBefore(offset int) []string {
	records := sampleRecords
	for len(framed(records...)) > offset {
		records = records[:len(records)-1]
	}
	return records
}

func TestFrameLayoutIsFixed(t *testing.T) {
	// The second field is CRC-32C's published check value.
	const want = "\x15\x00\x00\x00\x83\x92\x06\xe3\x27\x1f\x87\xa4" + "123456789"
	if got := appendFrame(nil, 1000, []byte("123456789")); string(got) != want {
		t.Errorf("frame is %x, want %x", got, want)
	}
}

func TestTornOrZeroFilledTailIsNotDamage(t *testing.T) {
	file := framed(sampleRecords...)
	for cut := range len(file) + 1 {
		wantReplay(t, file[:cut], recordsBefore(cut), false)
		wantReplay(t, slices.Concat(file[:cut], make([]byte, 100)), recordsBefore(cut), false)
	}
}

func TestFlippedByteIsDamageUnlessInTheLastFrame(t *testing.T) {
	for at := range framed(sampleRecords...) {
		for bit := range 8 {
			file := framed(sampleRecords...)
			file[at] ^= 1 << bit
			intact := recordsBefore(at)
			wantReplay(t, file, intact, len(intact) < len(sampleRecords)-1)
		}
	}
}

func TestFramesQuotedInATornRecordAreNotRecords(t *testing.T) {
	file := framed(string(framed(sampleRecords...)))
	clear(file[:headerSize])
	wantReplay(t, file, nil, false)
}

// Checksumming the record of each of these headers would read 10 terabytes.
func TestSearchPastOverlappingHeadersIsLinear(t *testing.T) {
	const size = 16 << 20
	file := make([]byte, size)
	for offset := 0; offset+2*headerSize < size; offset += headerSize {
		header := file[offset:]
		binary.LittleEndian.PutUint32(header, uint32(size-offset))
		binary.LittleEndian.PutUint32(header[8:], headerChecksum(header, int64(offset)))
	}
	wantReplay(t, file, nil, false)
}

func TestReplayReportsErrors(t *testing.T) {
	if _, err := Replay(vfs.NewMem(), logName, nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing log: %v", err)
	}
	calls := 0
	_, err := Replay(holding(t, framed(sampleRecords...)), logName, func([]byte) error { calls++; return errDisk })
	if !errors.Is(err, errDisk) || calls != 1 {
		t.Errorf("failing apply: %v after %d calls", err, calls)
	}
}

func FuzzReplay(f *testing.F) {
	f.Add([]byte{})
	f.Add(framed(sampleRecords...))
	f.Add(append(framed(sampleRecords...), make([]byte, 30)...))
	f.Fuzz(func(t *testing.T, file []byte) {
		records, tail := replay(t, holding(t, file))
		if !bytes.Equal(framed(records...), file[:tail.Offset]) || tail.Offset+tail.Bytes != int64(len(file)) {
			t.Fatalf("records %q and tail %+v do not add up to the file", records, tail)
		}
	})
}

func BenchmarkSearchPastDamage(b *testing.B) {
	file := make([]byte, 1<<20)
	_, err := rand.NewChaCha8([32]byte{}).Read(file)
	check(b, err)
	b.SetBytes(int64(len(file)))
	for b.Loop() {
		hasRecord(file, 0)
	}
}
