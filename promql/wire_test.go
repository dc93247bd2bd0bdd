package promql

import (
	"context"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// A recording is a stream that gives the messages that it holds, and keeps those that it is sent.
type recording struct{ in, out [][]byte }

func (r *recording) Send(message []byte) error {
	r.out = append(r.out, message)
	return nil
}

func (r *recording) Recv() (message []byte, _ error) {
	if len(r.in) == 0 {
		return nil, io.EOF
	}
	message, r.in = r.in[0], r.in[1:]
	return message, nil
}

func (r *recording) Converse(context.Context) ([]Stream, error) { return []Stream{r}, nil }
func (*recording) Retry(read func() error) error                { return read() }

// A tap records both ways of a conversation with the only owner.
type tap struct {
	*owners
	Stream
	recording recording
}

func (t *tap) Converse(ctx context.Context) ([]Stream, error) {
	streams, err := t.owners.Converse(ctx)
	t.Stream = streams[0]
	return []Stream{t}, err
}

func (t *tap) Send(message []byte) error {
	t.recording.out = append(t.recording.out, message)
	return t.Stream.Send(message)
}

func (t *tap) Recv() ([]byte, error) {
	message, err := t.Stream.Recv()
	t.recording.in = append(t.recording.in, message)
	return message, err
}

// FuzzConversations replays one side of a real conversation, with one message changed.
func FuzzConversations(f *testing.F) {
	s := newStoreWith(f, 1)
	s.addHosts(3)
	opts := Options{MaxMemory: 1 << 20, Timeout: time.Second}
	var recordings []recording
	for i, query := range everyRequest {
		_, owners := s.cluster(opts)
		tapped := &tap{owners: owners}
		_, err := NewEngine(s.front, Options{Owners: tapped}).Query(f.Context(), hourOf(query))
		s.must(err)
		recordings = append(recordings, tapped.recording)
		for side, messages := range [][][]byte{tapped.recording.in, tapped.recording.out} {
			for at, message := range messages {
				f.Add(uint8(i), side == 1, uint8(at), message)
				f.Add(uint8(i), side == 1, uint8(at), message[:len(message)/2])
			}
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, toOwner bool, at uint8, message []byte) {
		i := int(which) % len(recordings)
		replay := &recording{in: slices.Clone(recordings[i].in)}
		if toOwner {
			replay.in = slices.Clone(recordings[i].out)
		}
		replay.in[int(at)%len(replay.in)] = message
		var err error
		if opts := opts; toOwner {
			snapshot, _ := s.Snapshot()
			defer snapshot.Close()
			err = NewEngine(s.DB, opts).Answer(t.Context(), snapshot, replay)
		} else {
			opts.Owners = replay
			_, err = NewEngine(s.front, opts).Query(t.Context(), hourOf(everyRequest[i]))
		}
		// The planner's workers turn a panic into this.
		if err != nil && strings.Contains(err.Error(), "internal error") {
			t.Fatal(err)
		}
	})
}

func TestRowsCrossBitForBit(t *testing.T) {
	values := []float64{math.Copysign(0, -1), absent, math.Float64frombits(0x7ff8000000000123), math.Inf(-1), absent, 0.1, math.SmallestNonzeroFloat64}
	g := grid{0, 1, 10}
	var w wire
	(&row{points: points{from: 3, values: values}}).carry(&w, g)
	var got row
	back := reading(w.out)
	if got.carry(back, g); back.err() != nil || got.from != 3 || !downsample.Identical(got.values, values) {
		t.Errorf("got %v from step %d, and the error %v", got.values, got.from, back.err())
	}
	for cut := range w.out {
		short := reading(w.out[:cut])
		if new(row).carry(short, g); short.err() == nil {
			t.Errorf("%d of %d bytes pass for a row", cut, len(w.out))
		}
	}
}
