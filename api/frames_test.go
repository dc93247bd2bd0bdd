package api

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

// A trickle gives its bytes in pieces of any size, and now and then meets a deadline instead.
type trickle struct {
	*rand.Rand
	rest []byte
	most int
}

func (t *trickle) Read(p []byte) (int, error) {
	switch {
	case len(t.rest) == 0:
		return 0, io.EOF
	case t.IntN(20) == 0:
		return 0, os.ErrDeadlineExceeded
	}
	n := copy(p[:min(len(p), 1+t.IntN(t.most))], t.rest)
	t.rest = t.rest[n:]
	return n, nil
}

// readJoined reads as net/http does: the preface by itself, and then any amounts.
func readJoined(r *rand.Rand, sent []byte, most int) (got []byte) {
	j, room := frameJoiner{src: &trickle{r, sent, most}}, make([]byte, 1<<20)
	for {
		size := 1 + r.IntN(1<<r.IntN(20))
		if len(got) < len(http2Preface) {
			size = len(http2Preface) - len(got)
		}
		n, err := j.Read(room[:size])
		if got = append(got, room[:n]...); errors.Is(err, io.EOF) {
			return got
		}
	}
}

// meaningOf returns frames with every run of plain DATA frames of one stream as one, and how many there were.
func meaningOf(t *testing.T, sent []byte) (meaning [][]byte, frames int) {
	t.Helper()
	for rest := sent[len(http2Preface):]; len(rest) > 0; frames++ {
		size := payloadSize(rest)
		if size > 1<<20 || frameHeaderSize+size > len(rest) {
			t.Fatalf("a frame has %d bytes, of %d that are left", size, len(rest))
		}
		kind, payload := rest[3:frameHeaderSize], rest[frameHeaderSize:][:size]
		if last := len(meaning) - 1; last >= 0 && kind[0] == 0 && kind[1] == 0 && size > 0 && bytes.HasPrefix(meaning[last], kind) {
			meaning[last] = append(meaning[last], payload...)
		} else {
			meaning = append(meaning, slices.Concat(kind, payload))
		}
		rest = rest[frameHeaderSize+size:]
	}
	return meaning, frames
}

func TestJoinedFramesSayWhatWasSent(t *testing.T) {
	saved := 0
	for seed := range uint64(100) {
		r, noise := rand.New(rand.NewPCG(seed, 0)), rand.NewChaCha8([32]byte{byte(seed)})
		rarely := func(n int) int { return r.IntN(n) * (r.IntN(10) / 9) }
		sent := []byte(http2Preface)
		for range 40 {
			payload := make([]byte, []int{fullFrameSize, 0, 7, 3 * fullFrameSize}[rarely(4)])
			_, _ = noise.Read(payload)
			sent = binary.BigEndian.AppendUint32(sent, uint32(len(payload)<<8|rarely(3)))
			sent = append(binary.BigEndian.AppendUint32(append(sent, byte(rarely(9))), uint32(1+rarely(3))), payload...)
		}
		most := 1 << (8 + r.IntN(14))
		want, before := meaningOf(t, sent)
		got, after := meaningOf(t, readJoined(r, sent, most))
		if saved += before - after; !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("seed %d: the frames have another meaning", seed)
		}
		if cut := sent[:r.IntN(len(sent))]; len(readJoined(r, cut, most)) > len(cut) {
			t.Fatalf("seed %d: more was read than was sent", seed)
		}
		if sent[r.IntN(len(http2Preface))]++; !bytes.Equal(readJoined(r, sent, most), sent) {
			t.Fatalf("seed %d: another protocol was changed", seed)
		}
	}
	if saved < 500 {
		t.Errorf("only %d frames were saved", saved)
	}
}
