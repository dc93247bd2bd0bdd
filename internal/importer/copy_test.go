package importer

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/prometheus/prometheus/prompb"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

func TestBisectionFindsTheWindowThatAWalkDoes(t *testing.T) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for range 20_000 {
		width, span := 2+random.Int64N(9), downsample.Closed(random.Int64N(30), 30+random.Int64N(200))
		times := []int64{random.Int64N(300), random.Int64N(300)}
		var want downsample.Span
		// The first window takes in a first time that lies on an edge.
		for lo, hi := span.Lo, downsample.Ceil(span.Lo+2, width); lo < span.Hi && want.Empty(); lo, hi = hi, hi+width {
			if window := (downsample.Span{Lo: lo, Hi: min(hi, span.Hi)}); slices.ContainsFunc(times, window.Contains) {
				want = window
			}
		}
		probes := 0
		got, err := firstWindow(span, width, func(s downsample.Span) (bool, error) {
			probes++
			return slices.ContainsFunc(times, s.Contains), nil
		})
		if err != nil || got != want || probes > 10 {
			t.Fatalf("%v in %v by %d: got %v and %v after %d probes, want %v", times, span, width, got, err, probes, want)
		}
	}
}

func FuzzFramesAreWholeOrAnError(f *testing.F) {
	message, err := (&prompb.ChunkedReadResponse{QueryIndex: 1, ChunkedSeries: []*prompb.ChunkedSeries{{}}}).Marshal()
	if err != nil {
		f.Fatal(err)
	}
	f.Add(message, uint(3))
	f.Fuzz(func(t *testing.T, message []byte, cut uint) {
		next := func(stream []byte) (*prompb.ChunkedReadResponse, error) {
			return (&frameReader{in: bufio.NewReader(bytes.NewReader(stream))}).next()
		}
		_, _ = next(message)
		stream := binary.BigEndian.AppendUint32(binary.AppendUvarint(nil, uint64(len(message))), crc32.Checksum(message, castagnoli))
		stream = append(stream, message...)
		if _, err := next(stream); (err == nil) != (new(prompb.ChunkedReadResponse).Unmarshal(message) == nil) {
			t.Errorf("a whole frame gave %v", err)
		}
		if _, err := next(stream[:1+cut%uint(len(stream)-1)]); err == nil {
			t.Error("part of a frame gave no error")
		}
	})
}
