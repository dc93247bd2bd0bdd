package cluster

import (
	"bufio"
	"context"
	"encoding/gob"
	"io"
	"slices"

	"github.com/rollcall-tsdb/rollcall/internal/cluster/peer"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A question is a topic whose caller sends one Q, to which each owner answers with any number of As.
//
// Both travel as gob, which leaves out a struct's field that equals zero, as -0 does. So samples' values go in lists.
type question[Q, A any] struct{ topic string }

// An answerer is the owner's side of a question. Send is done with its argument when it returns.
type answerer[Q, A any] func(n *Node, ctx context.Context, shards []*shard, q Q, send func(A) error) error

// answerBytes is the size of the messages that carry answers.
const answerBytes = 128 << 10

func newQuestion[Q, A any](topic string, answer answerer[Q, A]) question[Q, A] {
	topics[topic] = func(n *Node, ctx context.Context, shards []*shard, s peer.Stream) error {
		var q Q
		if err := gob.NewDecoder(&byteStream{Stream: s}).Decode(&q); err != nil {
			return err
		}
		out := bufio.NewWriterSize(&byteStream{Stream: s}, answerBytes)
		encoder := gob.NewEncoder(out)
		if err := answer(n, ctx, shards, q, func(a A) error { return encoder.Encode(&a) }); err != nil {
			return err
		}
		return out.Flush()
	}
	return question[Q, A]{topic}
}

// byShard answers for one shard after another.
func byShard[Q, A any](answer func(ctx context.Context, s *shard, q Q, send func(A) error) error) answerer[Q, A] {
	return func(_ *Node, ctx context.Context, shards []*shard, q Q, send func(A) error) error {
		for _, s := range shards {
			if err := answer(ctx, s, q, send); err != nil {
				return err
			}
		}
		return nil
	}
}

// bySnapshot answers for all of an owner's shards at once.
func bySnapshot[Q, A any](answer func(ctx context.Context, s *view.Snapshot, q Q, send func(A) error) error) answerer[Q, A] {
	return func(n *Node, ctx context.Context, shards []*shard, q Q, send func(A) error) error {
		snapshot, err := n.snapshot(shards)
		if err != nil {
			return err
		}
		defer snapshot.Close()
		return answer(ctx, snapshot, q, send)
	}
}

// A feed gives one owner's next answer, or io.EOF once it has ended well.
type feed[A any] func() (A, error)

// open puts the question to the owners of some shards. They stop answering when ctx ends, which it must.
func (t question[Q, A]) open(ctx context.Context, n *Node, shards []int, q Q) ([]feed[A], error) {
	owners, err := n.call(ctx, t.topic, shards)
	if err != nil {
		return nil, err
	}
	feeds := make([]feed[A], len(owners))
	for i, owner := range owners {
		stream := &byteStream{Stream: owner}
		if err := gob.NewEncoder(stream).Encode(&q); err != nil {
			return nil, err
		}
		decoder := gob.NewDecoder(stream)
		feeds[i] = func() (a A, err error) {
			err = decoder.Decode(&a)
			return a, err
		}
	}
	return feeds, nil
}

// ask passes every answer from the owners of some shards, in no particular order.
func (t question[Q, A]) ask(ctx context.Context, n *Node, shards []int, q Q, do func(A) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	feeds, err := t.open(ctx, n, shards, q)
	if err != nil {
		return err
	}
	return merge(feeds, unordered, do)
}

// askOne returns one shard's only answer.
func (t question[Q, A]) askOne(ctx context.Context, n *Node, shard int, q Q) (answer A, err error) {
	err = t.ask(ctx, n, []int{shard}, q, func(a A) error {
		answer = a
		return nil
	})
	return answer, err
}

func unordered[A any](_, _ A) int { return 0 }

// merge passes the answers of ordered feeds in order, and holds one of each. It passes
// none before every feed has begun well. Equal answers of one feed stay together.
func merge[A any](feeds []feed[A], compare func(a, b A) int, do func(A) error) error {
	type head struct {
		answer A
		next   feed[A]
	}
	var heads []head // least first
	advance := func(next feed[A]) error {
		answer, err := next()
		if err == io.EOF { //nolint:errorlint // a failure may wrap it, and must not pass for the end
			return nil
		} else if err != nil {
			return err
		}
		i, _ := slices.BinarySearchFunc(heads, answer, func(h head, a A) int { return compare(h.answer, a) })
		heads = slices.Insert(heads, i, head{answer, next})
		return nil
	}
	for _, next := range feeds {
		if err := advance(next); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		least := heads[0]
		heads = slices.Delete(heads, 0, 1)
		if err := do(least.answer); err != nil {
			return err
		}
		if err := advance(least.next); err != nil {
			return err
		}
	}
	return nil
}

// A byteStream is a call without the bounds between its messages.
type byteStream struct {
	peer.Stream
	unread []byte
}

func (s *byteStream) Write(p []byte) (int, error) {
	for message := range slices.Chunk(p, answerBytes) {
		if err := s.Send(slices.Clone(message)); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (s *byteStream) Read(p []byte) (n int, err error) {
	if len(s.unread) == 0 {
		s.unread, err = s.Recv()
	}
	n = copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, err
}
