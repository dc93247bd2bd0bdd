package downsample

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/axiomhq/hyperloglog"
)

func marshalLibrarySketch(tb testing.TB, s *hyperloglog.Sketch) []byte {
	tb.Helper()
	form, err := s.MarshalBinary()
	if err != nil {
		tb.Fatal(err)
	}
	return form
}

func TestSketchesPassToAndFromTheLibrary(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 2))
		sizes := [][2]int{{0, 3}, {0, 600}, {7600, 7700}, {7700, 8050}, {12000, 26000}}[seed%5]
		generate := []func(*rand.Rand, int) []uint64{uniformHashes, skewedHashes}[seed%2]
		hashes := generate(random, sizes[0]+random.IntN(sizes[1]-sizes[0]))
		own, library := sketchOfHashes(hashes), librarySketchOf(hashes)

		var merged Sketch
		cut := random.IntN(len(hashes) + 1)
		for _, part := range [][]uint64{hashes[cut:], hashes[:cut]} {
			if err := merged.MergeLibraryForm(marshalLibrarySketch(t, librarySketchOf(part))); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		if !bytes.Equal(merged.AppendStored(nil), own.AppendStored(nil)) {
			t.Errorf("seed %d: the library's sketches merge to another than their hashes make", seed)
		}
		library.Estimate() // settles its form
		if !bytes.Equal(own.AppendLibraryForm(nil), marshalLibrarySketch(t, library)) {
			t.Errorf("seed %d: the form of %d hashes is not the library's", seed, len(hashes))
		}
	}
}

// libraryFormOfKey is a sparse sketch with one key that is not yet in the sorted list.
func libraryFormOfKey(key uint32) []byte {
	form := binary.BigEndian.AppendUint32([]byte{2, 14, 0, 1, 0, 0, 0, 1}, key)
	return append(form, make([]byte, 12)...)
}

func TestForeignSketchesAreRefused(t *testing.T) {
	for _, c := range []struct {
		form []byte
		want string
	}{
		{nil, "too short"},
		{[]byte("not a sketch"), "version"},
		{marshalLibrarySketch(t, hyperloglog.New16()), "precision is 16"},
		{marshalLibrarySketch(t, hyperloglog.NewNoSparse())[:100], "too short"},
		{libraryFormOfKey(1), "no hash has"},
		{libraryFormOfKey(1<<26 | 2), "no hash has"},
		{libraryFormOfKey(1<<7 | 3), "no hash has"},
	} {
		var s Sketch
		if err := s.MergeLibraryForm(c.form); err == nil || !strings.Contains(err.Error(), c.want) || s.Estimate() != 0 {
			t.Errorf("%.24x: got %v and a count of %d, want %q", c.form, err, s.Estimate(), c.want)
		}
	}
}

func FuzzSketchMergeLibraryForm(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 3))
	for _, n := range []int{0, 5, 200, 9000} {
		f.Add(marshalLibrarySketch(f, librarySketchOf(uniformHashes(random, n))))
		f.Add(marshalLibrarySketch(f, librarySketchOf(skewedHashes(random, n))))
	}
	f.Add(libraryFormOfKey(3))
	f.Add(append([]byte{1, 14, 2, 0, 0, 0, 0, 0}, make([]byte, registerCount/2)...))
	f.Fuzz(func(t *testing.T, form []byte) {
		var s, reread Sketch
		if s.MergeLibraryForm(form) != nil {
			return
		}
		mustMergeStored(t, &reread, s.AppendStored(nil))
		if got, want := libraryEstimate(reread.AppendLibraryForm(nil)), libraryEstimate(form); got != want || s.Estimate() != want {
			t.Fatalf("the library counts %d; the sketch counts %d, and %d once stored and exported", want, s.Estimate(), got)
		}
	})
}

func libraryEstimate(form []byte) uint64 {
	var sketch hyperloglog.Sketch
	if err := sketch.UnmarshalBinary(form); err != nil {
		panic(fmt.Sprintf("sketch holds a state that no hashes lead to: %v", err))
	}
	return sketch.Estimate()
}
