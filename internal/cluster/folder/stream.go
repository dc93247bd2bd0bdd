package folder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall-tsdb/rollcall/internal/pause"
)

const (
	// NATS takes about 5 s to replace a leader.
	streamPatience = 15 * time.Second
	attemptTimeout = 2 * time.Second
	retryPause     = 50 * time.Millisecond

	// headerRoom is for the headers of NATS and our own.
	headerRoom = 512
	// A former owner that beats a marker to the stream so often is no rival, but busy.
	politeMarks = 3
	readAhead   = 8 << 20
)

func subjectOf(stream string) string { return "rollcall.log." + stream }

// CreateStream makes the stream of a shard. One that exists is left as it is, but for too few replicas.
func CreateStream(ctx context.Context, js jetstream.JetStream, name string, replicas int) error {
	found, err := js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = js.CreateStream(ctx, jetstream.StreamConfig{
			Name: name, Description: "Rollcall: the writes to a shard that are not in the bucket yet", Subjects: []string{subjectOf(name)},
			Storage: jetstream.FileStorage, Replicas: replicas, Discard: jetstream.DiscardNew, DenyDelete: true,
		})
	} else if err == nil && found.CachedInfo().Config.Replicas < replicas {
		config := found.CachedInfo().Config
		config.Replicas = replicas
		_, err = js.UpdateStream(ctx, config)
	}
	if err != nil {
		return fmt.Errorf("create the stream %s: %w", name, err)
	}
	return nil
}

// A stream is an owner's end of one.
type stream struct {
	js      jetstream.JetStream
	handle  jetstream.Stream
	subject string
	// maxData is the most of a log that one message takes.
	maxData int
	// last is the sequence of the owner's last message that is known to be stored.
	last atomic.Uint64

	appendMu sync.Mutex
	payload  []byte
}

// persist repeats an attempt until it succeeds, or finds that it never can, or patience runs out.
func persist(ctx context.Context, attempt func(context.Context) error) error {
	for deadline := time.Now().Add(streamPatience); ; {
		limited, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := attempt(limited)
		cancel()
		switch {
		case err == nil || errors.Is(err, ErrFenced) || errors.Is(err, ErrLost) || errors.Is(err, errMalformed) ||
			errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, nats.ErrConnectionClosed):
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("NATS has failed for %v: %w", streamPatience, err)
		case !pause.For(ctx, retryPause):
			return context.Cause(ctx)
		}
	}
}

func openStream(ctx context.Context, js jetstream.JetStream, name string) (*stream, error) {
	s := &stream{js: js, subject: subjectOf(name)}
	if err := persist(ctx, func(ctx context.Context) (err error) {
		s.handle, err = js.Stream(ctx, name)
		return err
	}); err != nil {
		return nil, err
	}
	limit := js.Conn().MaxPayload()
	if s.maxData = int(min(limit-headerRoom, maxMessageData)); s.maxData < headerRoom {
		return nil, fmt.Errorf("the max_payload of NATS is only %d bytes", limit)
	}
	return s, nil
}

// wasUsed reports whether the stream had ever had a message when it was opened.
func (s *stream) wasUsed() bool { return s.handle.CachedInfo().State.LastSeq > 0 }

// publish stores a message just after another, or not at all.
func (s *stream) publish(ctx context.Context, payload []byte, after uint64) error {
	ack, err := s.js.PublishMsg(ctx, &nats.Msg{Subject: s.subject, Data: payload}, jetstream.WithExpectLastSequence(after), jetstream.WithRetryAttempts(0))
	if err == nil && ack.Sequence != after+1 {
		return fmt.Errorf("%w: NATS stored message %d as %d", ErrLost, after+1, ack.Sequence)
	}
	return err
}

// overtaken reports whether a message was refused for not being the next, and what NATS says is the last, or 0.
func overtaken(err error) (last uint64, ok bool) {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	if !ok || refusal.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequence {
		return 0, false
	}
	_, _ = fmt.Sscanf(refusal.Description, "wrong last sequence: %d", &last)
	return last, true
}

// newest returns the sequence and the epoch of the last message, or zeros.
func (s *stream) newest(ctx context.Context) (sequence, epoch uint64, err error) {
	stored, err := s.handle.GetLastMsgForSubject(ctx, s.subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, 0, nil
	} else if err != nil {
		return 0, 0, err
	}
	m, err := parseMessage(stored.Data, new([]byte))
	if err != nil {
		return 0, 0, fmt.Errorf("message %d: %w", stored.Sequence, err)
	}
	return stored.Sequence, m.epoch, nil
}

// mark ends the appends of earlier epochs, to a stream that is known to have come so far.
func (s *stream) mark(ctx context.Context, epoch, reached uint64) error {
	marker, tries := message{epoch: epoch}.appendTo(nil), 0
	return persist(ctx, func(ctx context.Context) error {
		last, lastEpoch, err := s.newest(ctx)
		switch {
		case err != nil:
			return err
		case last < reached:
			return fmt.Errorf("%w: the stream had come to message %d, and now ends at %d", ErrLost, reached, last)
		case lastEpoch > epoch:
			return ErrFenced
		case lastEpoch == epoch: // only the acknowledgement was lost
			s.last.Store(last)
			return nil
		}
		// The sequence in a refusal is fresher than any that can be read, but might be a later owner's.
		// Then both lose, and neither has written.
		err = s.publish(ctx, marker, last)
		tries++
		for range tries - politeMarks {
			told, ok := overtaken(err)
			if !ok {
				break
			}
			last, err = told, s.publish(ctx, marker, told)
		}
		if err == nil {
			s.last.Store(last + 1)
		}
		return err
	})
}

// append stores a message. After an error its fate is unknown, and the stream must not be appended to.
// It runs under appendMu, and leaves it to the caller to move last on.
func (s *stream) append(ctx context.Context, m message) error {
	s.payload = m.appendTo(s.payload[:0])
	after := s.last.Load()
	return persist(ctx, func(ctx context.Context) error {
		refusal := s.publish(ctx, s.payload, after)
		if _, ok := overtaken(refusal); !ok {
			return refusal
		}
		// What is in its place may be an earlier attempt, perhaps one that is still being replicated.
		stored, err := s.handle.GetMsg(ctx, after+1)
		if err == nil && !bytes.Equal(stored.Data, s.payload) {
			return ErrFenced
		}
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return err
		}
		if _, epoch, err := s.newest(ctx); err == nil && epoch > m.epoch {
			return ErrFenced
		}
		return refusal
	})
}

// read passes the messages from one on, through the owner's last.
func (s *stream) read(ctx context.Context, next uint64, do func(sequence uint64, m message) error) error {
	var spare []byte
	for end := s.last.Load(); next <= end; {
		var messages jetstream.MessagesContext
		var stored jetstream.Msg
		if err := persist(ctx, func(ctx context.Context) (err error) {
			messages, stored, err = s.follow(ctx, next)
			return err
		}); err != nil {
			return err
		}
		err := func() error {
			defer messages.Stop()
			for {
				m, err := parseStored(stored, next, &spare)
				if err == nil {
					err = do(next, m)
				}
				if next++; err != nil || next > end {
					return err
				}
				if stored, err = messages.Next(jetstream.NextMaxWait(attemptTimeout)); err != nil || ctx.Err() != nil {
					return nil //nolint:nilerr // A new consumer goes on from here.
				}
			}
		}()
		if err != nil {
			return err
		}
	}
	return nil
}

// follow starts a consumer, and returns its first message too, which shows that it works.
func (s *stream) follow(ctx context.Context, from uint64) (jetstream.MessagesContext, jetstream.Msg, error) {
	consumer, err := s.handle.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from, InactiveThreshold: streamPatience, MaxResetAttempts: 1,
	})
	if err != nil {
		return nil, nil, err
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(readAhead))
	if err != nil {
		return nil, nil, err
	}
	first, err := messages.Next(jetstream.NextContext(ctx))
	if err != nil {
		messages.Stop()
	}
	return messages, first, err
}

func parseStored(stored jetstream.Msg, want uint64, spare *[]byte) (message, error) {
	meta, err := stored.Metadata()
	if err != nil {
		return message{}, err
	}
	if got := meta.Sequence.Stream; got != want {
		return message{}, fmt.Errorf("%w: the stream has lost messages %d to %d", ErrLost, want, got-1)
	}
	m, err := parseMessage(stored.Data(), spare)
	if err != nil {
		return m, fmt.Errorf("message %d: %w", want, err)
	}
	return m, nil
}

// trim drops the messages before one.
func (s *stream) trim(ctx context.Context, first uint64) error {
	ctx, cancel := context.WithTimeout(ctx, streamPatience)
	defer cancel()
	return s.handle.Purge(ctx, jetstream.WithPurgeSequence(first))
}
