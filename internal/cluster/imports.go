package cluster

import (
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/imports"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/peer"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// An import is one long call, during which each shard has a tsdb.Import. In each round the
// caller sends a step for each of an owner's shards, and gets an outcome for each.
const importTopic = "import"

func init() { topics[importTopic] = (*Node).answerImport }

// An importStep names a method of a shard's import, and has its arguments. The zero value does nothing.
type importStep struct {
	Verb    importVerb
	Options tsdb.ImportOptions
	Parcel  []byte
	Rolled  *rolledSeries
	File    tsdb.EventFile
	Periods []tsdb.Period
	At      int64
}

type importVerb int

const (
	verbBegin importVerb = iota + 1
	verbReceive
	verbAddRolled
	verbFileEvents
	verbEndFile
	verbPrepare
	verbCommit
)

type importOutcome struct {
	Reply    []byte
	Periods  []tsdb.Period
	IsRepeat bool
	Receipt  tsdb.Receipt
}

// A stage is the caller's side of an import.
type stage struct {
	node   *Node
	front  *tsdb.DB
	owners []importOwner
	hangUp context.CancelFunc
	// detach keeps the import going should its client leave.
	detach func() bool
}

type importOwner struct {
	shards []int
	*gob.Encoder
	*gob.Decoder
}

// BeginImport is an imports.Stager.
func (n *Node) BeginImport(client context.Context, opts tsdb.ImportOptions, source string) (imports.Stage, *ingest.Load, error) {
	// Unlike the node's own front, this one takes samples of any age.
	front, err := tsdb.OpenFront(tsdb.Options{SketchKey: n.front.SketchKey()})
	if err != nil {
		return nil, nil, err
	}
	ctx, hangUp := context.WithCancel(n.life)
	s := &stage{node: n, front: front, hangUp: hangUp, detach: context.AfterFunc(client, hangUp)}
	owners, err := n.callBy(ctx, time.Now().Add(writePatience), importTopic, n.allShards())
	for _, owner := range owners {
		stream := &byteStream{Stream: owner}
		s.owners = append(s.owners, importOwner{owner.shards, gob.NewEncoder(stream), gob.NewDecoder(stream)})
	}
	if err == nil {
		_, err = s.tellAll(importStep{Verb: verbBegin, Options: opts})
	}
	if err != nil {
		_ = s.Close() // err is the one to report
		return nil, nil, err
	}
	load := n.ingester.NewLoad(front, source)
	load.RelayTo(s)
	return s, load, nil
}

// round takes a step for each shard.
func (s *stage) round(steps []importStep) ([]importOutcome, error) {
	outcomes := make([]importOutcome, len(steps))
	return outcomes, inParallel(s.owners, func(_ int, owner importOwner) error {
		var own []importStep
		for _, shard := range owner.shards {
			own = append(own, steps[shard])
		}
		if !slices.ContainsFunc(own, func(step importStep) bool { return step.Verb != 0 }) {
			return nil
		}
		err := owner.Encode(own)
		for i := 0; i < len(own) && err == nil; i++ {
			err = owner.Decode(&outcomes[owner.shards[i]])
		}
		return err
	})
}

func (s *stage) tellAll(step importStep) ([]importOutcome, error) {
	return s.round(slices.Repeat([]importStep{step}, s.Count()))
}

// gatherPeriods joins what the shards find, so that each ends up with the periods of the whole.
func (s *stage) gatherPeriods(verb importVerb) (periods []tsdb.Period, _ error) {
	outcomes, err := s.tellAll(importStep{Verb: verb})
	for _, o := range outcomes {
		periods = append(periods, o.Periods...)
	}
	return tsdb.JoinPeriods(periods), err
}

func (s *stage) Count() int { return s.node.shardCount }

func (s *stage) Deliver(parcels [][]byte) ([][]byte, error) {
	steps, replies := make([]importStep, len(parcels)), make([][]byte, len(parcels))
	for shard, parcel := range parcels {
		if len(parcel) > 0 {
			steps[shard] = importStep{Verb: verbReceive, Parcel: parcel}
		}
	}
	outcomes, err := s.round(steps)
	for shard, o := range outcomes {
		replies[shard] = o.Reply
	}
	return replies, err
}

func (s *stage) AddRolled(_ context.Context, ls []tsdb.Label, r *tsdb.Rolled) error {
	series, err := packRolled(ls, r)
	if err == nil {
		steps := make([]importStep, s.Count())
		steps[ingest.ShardOf(tsdb.SpellingOf(ls), s.Count())] = importStep{Verb: verbAddRolled, Rolled: series}
		_, err = s.round(steps)
	}
	return err
}

// EndFile leaves it to each shard whether it has seen the file, so that a second run completes an import that failed midway.
func (s *stage) EndFile(_ context.Context, digest string) (repeat bool, _ error) {
	periods, err := s.gatherPeriods(verbFileEvents)
	if err != nil {
		return false, err
	}
	outcomes, err := s.tellAll(importStep{Verb: verbEndFile, File: tsdb.EventFile{Digest: digest, Periods: periods}})
	return !slices.ContainsFunc(outcomes, func(o importOutcome) bool { return !o.IsRepeat }), err
}

// Commit changes no shard until all have sealed their part.
func (s *stage) Commit(context.Context) (tsdb.Receipt, error) {
	periods, err := s.gatherPeriods(verbPrepare)
	if err != nil {
		return tsdb.Receipt{}, err
	}
	s.detach()
	outcomes, err := s.tellAll(importStep{Verb: verbCommit, Periods: periods, At: time.Now().UnixMilli()})
	if err != nil {
		return tsdb.Receipt{}, fmt.Errorf("the import may have reached only some shards, until it is run again: %w", err)
	}
	receipt := outcomes[0].Receipt
	for _, o := range outcomes[1:] {
		receipt.Add(o.Receipt)
	}
	return receipt, nil
}

func (s *stage) Close() error {
	s.detach()
	s.hangUp()
	return s.front.Close()
}

// A shardImport is an owner's side, for one shard.
type shardImport struct {
	*tsdb.Import
	load *ingest.Load
}

func (*Node) answerImport(ctx context.Context, shards []*shard, s peer.Stream) error {
	parts := make([]shardImport, len(shards))
	defer func() {
		for _, part := range parts {
			if part.Import != nil {
				_ = part.Close() // What it leaves, the next owner removes.
			}
		}
	}()
	stream := &byteStream{Stream: s}
	encoder, decoder := gob.NewEncoder(stream), gob.NewDecoder(stream)
	for {
		var steps []importStep
		if err := decoder.Decode(&steps); err != nil {
			return err
		} else if len(steps) != len(shards) {
			return io.ErrUnexpectedEOF
		}
		outcomes := make([]importOutcome, len(steps))
		err := inParallel(steps, func(i int, step importStep) (err error) {
			outcomes[i], err = parts[i].take(ctx, shards[i], step)
			return err
		})
		for i := 0; i < len(outcomes) && err == nil; i++ {
			err = encoder.Encode(&outcomes[i])
		}
		if err != nil {
			return err
		}
	}
}

func (imp *shardImport) take(ctx context.Context, s *shard, step importStep) (o importOutcome, err error) {
	switch step.Verb {
	case verbBegin:
		if imp.Import, err = s.db.BeginImport(step.Options); err == nil {
			imp.load = s.ingester.NewLoad(imp.Stage(), "")
			imp.load.Replaces = step.Options.Replace
		}
	case verbReceive:
		o.Reply, err = imp.load.Receive(step.Parcel)
	case verbAddRolled:
		var rolled *tsdb.Rolled
		if rolled, err = step.Rolled.unpack(); err == nil {
			err = imp.AddRolled(ctx, step.Rolled.Labels, rolled)
		}
	case verbFileEvents:
		o.Periods, err = imp.FileEvents(ctx)
	case verbEndFile:
		o.IsRepeat, err = imp.EndFileWith(step.File)
	case verbPrepare:
		o.Periods, err = imp.Prepare(ctx)
	case verbCommit:
		o.Receipt, err = imp.CommitWith(ctx, step.Periods, step.At)
	}
	return o, err
}
