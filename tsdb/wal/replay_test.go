package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

var sampleRecords = []string{"first", "2", "the third record", "last"}

// framed returns a log in which each record was durable before the next was written.
func framed(records ...string) []byte {
	var file []byte
	for _, record := range records {
		file = appendFrame(file, int64(len(file)), int64(len(file)), []byte(record))
	}
	return file
}

func holding(tb testing.TB, file []byte) vfs.FS {
	tb.Helper()
	folder := vfs.NewMem()
	check(tb, vfs.WriteFile(folder, logName, file))
	return folder
}

// wantReplay expects records, and then nothing but a tail.
func wantReplay(t *testing.T, file []byte, records []string) {
	t.Helper()
	got, flaws := replay(t, holding(t, file))
	tail := bytes.TrimRight(file[len(framed(records...)):], "\x00")
	if !slices.Equal(got, records) || flaws.TailBytes != int64(len(tail)) || len(flaws.Damaged) > 0 {
		t.Fatalf("%.200x: replayed %q with %+v, want %q", file, got, flaws, records)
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
	want := []byte("\x19\x00\x00\x00\x83\x92\x06\xe3\x64\x00\x00\x00")
	want = append(binary.LittleEndian.AppendUint32(want, crc32.Update(1000, crc32.MakeTable(crc32.Castagnoli), want)), "123456789"...)
	if got := appendFrame(nil, 1000, 900, []byte("123456789")); !bytes.Equal(got, want) {
		t.Errorf("frame is %x, want %x", got, want)
	}
}

func TestTornOrZeroFilledTailIsNotDamage(t *testing.T) {
	file := framed(sampleRecords...)
	for cut := range len(file) + 1 {
		wantReplay(t, file[:cut], recordsBefore(cut))
		wantReplay(t, slices.Concat(file[:cut], make([]byte, 100)), recordsBefore(cut))
	}
}

func TestRecordMayEndInZeros(t *testing.T) {
	records := []string{"first", "\x00\x00\x00"}
	wantReplay(t, framed(records...), records)
	wantReplay(t, append(framed(records...), 0, 0), records)
}

func TestFlippedByteCostsOnlyItsRecord(t *testing.T) {
	folder := vfs.NewMem()
	l := create(t, folder)
	for _, record := range sampleRecords {
		check(t, errors.Join(l.Append([]byte(record)), l.Sync()))
	}
	l.Vouch()
	for at := range framed(sampleRecords...) {
		for bit := range 8 {
			file, err := vfs.ReadFile(folder, logName)
			check(t, err)
			file[at] ^= 1 << bit
			before := recordsBefore(at)
			want := slices.Concat(before, sampleRecords[len(before)+1:])
			if got, flaws := replay(t, holding(t, file)); !slices.Equal(got, want) || !slices.Equal(flaws.Damaged, []int64{int64(len(framed(before...)))}) {
				t.Fatalf("byte %d: replayed %q with %+v", at, got, flaws)
			}
		}
	}
}

// A power loss may keep a later write and drop an earlier one, if neither was synced.
func TestHoleInUnsyncedWritesIsNotDamage(t *testing.T) {
	file := framed("first")
	synced := len(file)
	file = appendFrame(file, int64(len(file)), int64(synced), []byte("dropped"))
	clear(file[synced:])
	wantReplay(t, appendFrame(file, int64(len(file)), int64(synced), []byte("kept")), []string{"first"})
}

func TestFramesQuotedInATornRecordAreNotRecords(t *testing.T) {
	file := framed(string(framed(sampleRecords...)))
	clear(file[:headerSize])
	wantReplay(t, file, nil)
}

// Checksumming the record of each of these headers would read 10 terabytes.
func TestSearchPastOverlappingHeadersIsLinear(t *testing.T) {
	const size = 16 << 20
	file := make([]byte, size)
	for offset := 0; offset+2*headerSize < size; offset += headerSize {
		header := file[offset:]
		binary.LittleEndian.PutUint32(header, uint32(size-offset))
		binary.LittleEndian.PutUint32(header[12:], headerChecksum(header, int64(offset)))
	}
	wantReplay(t, file, nil)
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
		if len(framed(records...))+int(tail.TailBytes) > len(file) || tail.TailBytes > 0 && tail.TailOffset+tail.TailBytes != int64(len(bytes.TrimRight(file, "\x00"))) {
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
		vouchedFor(file, 0, int64(len(file)))
	}
}
