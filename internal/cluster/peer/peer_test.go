package peer_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/rollcall-tsdb/rollcall/internal/cluster/peer"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

var errClosing = fmt.Errorf("%w: closing", peer.ErrAway)

// callee echoes one message, and then ends as the topic says.
func callee(ctx context.Context, o peer.Opening) (peer.Answer, error) {
	if o.Topic == "refuse" {
		return peer.Answer{}, fmt.Errorf("%w: not shards %v", peer.ErrAway, o.Shards)
	}
	ctx, cut := context.WithCancelCause(ctx)
	return peer.Answer{Until: ctx, Serve: func(s peer.Stream) error {
		message, err := s.Recv()
		if err == nil {
			err = s.Send(message)
		}
		switch o.Topic {
		case "fail":
			return fmt.Errorf("block 7: %w", tsdb.ErrCorrupt)
		case "panic":
			panic("a broken invariant")
		case "cut":
			cut(errClosing)
			_, err = s.Recv()
		}
		return err
	}}, nil
}

func serve(t *testing.T, secret string) (*peer.Network, string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	network, err := peer.Serve(l, secret, callee, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(network.Close)
	return network, l.Addr().String()
}

func TestCallsEndAlikeWithinAndBetweenNodes(t *testing.T) {
	network, _ := serve(t, "secret")
	_, address := serve(t, "secret")
	for way, call := range map[string]func(peer.Opening) (peer.Stream, error){
		"pipe":    func(o peer.Opening) (peer.Stream, error) { return peer.Pipe(t.Context(), callee, o) },
		"network": func(o peer.Opening) (peer.Stream, error) { return network.Call(t.Context(), address, o) },
	} {
		if _, err := call(peer.Opening{Topic: "refuse", Shards: []int{3, 11}}); !errors.Is(err, peer.ErrAway) || !strings.Contains(err.Error(), "[3 11]") {
			t.Errorf("%s: a refusal gives %v", way, err)
		}
		for topic, want := range map[string]struct {
			kind error
			text string
		}{"end": {io.EOF, "EOF"}, "fail": {tsdb.ErrCorrupt, "block 7"}, "panic": {nil, "a broken invariant"}, "cut": {peer.ErrAway, "closing"}} {
			s, err := call(peer.Opening{Topic: topic})
			if err != nil {
				t.Fatal(err)
			}
			sent := strings.Repeat(topic, 2<<20)
			if err := s.Send([]byte(sent)); err != nil {
				t.Fatal(err)
			}
			if echo, err := s.Recv(); err != nil || string(echo) != sent {
				t.Errorf("%s, %s: the echo has %d bytes, and %v", way, topic, len(echo), err)
			}
			_, err = s.Recv()
			if err == nil || want.kind != nil && !errors.Is(err, want.kind) || !strings.Contains(err.Error(), want.text) {
				t.Errorf("%s, %s: the call ends with %v", way, topic, err)
			}
			if errors.Is(err, tsdb.ErrUnavailable) != (topic == "cut") {
				t.Errorf("%s, %s: %v is of the wrong kind", way, topic, err)
			}
		}
	}
}

func TestANodeOfAnotherClusterIsRefused(t *testing.T) {
	stranger, _ := serve(t, "another secret")
	_, address := serve(t, "secret")
	if _, err := stranger.Call(t.Context(), address, peer.Opening{Topic: "end"}); err == nil || !strings.Contains(err.Error(), "handshake") {
		t.Errorf("got %v", err)
	}
}

func TestCallsToAFormerNodeAreEnded(t *testing.T) {
	network, own := serve(t, "secret")
	_, address := serve(t, "secret")
	s, err := network.Call(t.Context(), address, peer.Opening{Topic: "end"})
	if err != nil {
		t.Fatal(err)
	}
	network.Keep([]string{own})
	if _, err := s.Recv(); !errors.Is(err, peer.ErrAway) {
		t.Errorf("got %v", err)
	}
}
