package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// The causes of a lease's end.
var (
	// ErrHandover asks the owner to finish what it has begun, and close the shard.
	ErrHandover = errors.New("the shard is being handed over")
	// ErrLost means that another node may have it already.
	ErrLost = errors.New("the lease has run out")
)

// These are parts of a term.
const (
	looksPerTerm    = 40
	renewalsPerTerm = 5
	// An owner gives up this part early, in case its clock runs slow.
	marginOfTerm = 20
)

// Options are all required.
type Options struct {
	Register Register
	Address  string
	// Settings gives the node's, as they are now.
	Settings func() string
	// IsUnfit tells whether the node should take no more shards just now.
	IsUnfit func() bool
	// Term must be the same on all nodes.
	Term time.Duration
	// Own runs for each shard that the node gets, and returns once it has closed it. The context's cause tells why it must.
	// If it returns sooner, the shard is freed.
	Own func(ctx context.Context, shard int, holds func() bool)
	// Changed is called with each new table.
	Changed func(t Table, session string)
	Logger  *slog.Logger
}

// A Keeper is one node's part in the table.
type Keeper struct {
	opts    Options
	wake    chan struct{}
	running sync.WaitGroup

	// These belong to the goroutine that runs the rounds.
	session  *session
	revision uint64
	tenures  map[int]*tenure
	beats    map[string]sighting
	leaving  bool
}

// A session is a node's stay in the table.
type session struct {
	name   string
	listed bool
	// renewedAt is from before the last renewal that is known to have been written.
	renewedAt atomic.Pointer[time.Time]
}

func newSession() *session {
	s := &session{name: rand.Text()[:12]}
	s.renewedAt.Store(new(time.Time))
	return s
}

// A tenure is one run of Own.
type tenure struct {
	session *session
	ctx     context.Context
	end     context.CancelCauseFunc
	closed  atomic.Bool
}

// A sighting is a beat, and when it was first seen.
type sighting struct {
	beat uint64
	at   time.Time
}

// Join puts the node in the table. The caller must then call Run.
func Join(ctx context.Context, opts Options) (*Keeper, error) {
	k := &Keeper{opts: opts, wake: make(chan struct{}, 1), session: newSession(), tenures: map[int]*tenure{}}
	for {
		err := k.round(ctx)
		if k.session.listed {
			return k, nil
		}
		if ctx.Err() != nil {
			return nil, errors.Join(ctx.Err(), err)
		}
		k.pause(ctx)
	}
}

// Run keeps the node's leases until ctx ends. Then it hands its shards over, and leaves the table.
func (k *Keeper) Run(ctx context.Context) {
	var failing bool
	for ; ctx.Err() == nil; k.pause(ctx) {
		err := k.round(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			k.opts.Logger.Warn("cannot renew the lease; this node's shards stop answering when it runs out", "err", err)
		} else if err == nil && failing {
			k.opts.Logger.Info("the leases can be renewed again")
		}
		failing = err != nil
	}
	k.leave()
}

func (k *Keeper) leave() {
	k.leaving = true
	for _, t := range k.tenures {
		t.end(ErrHandover)
	}
	k.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), k.opts.Term/renewalsPerTerm)
	defer cancel()
	if err := k.round(ctx); err != nil {
		k.opts.Logger.Warn("cannot leave the table, so this node's shards wait until its lease has run out", "err", err)
	}
}

func (k *Keeper) pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-k.wake:
	case <-time.After(k.opts.Term / looksPerTerm):
	}
}

// round reads the table, and writes it if there is cause.
func (k *Keeper) round(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, k.opts.Term/renewalsPerTerm)
	defer cancel()
	for {
		err := k.try(ctx)
		if errors.Is(err, ErrStale) && ctx.Err() == nil {
			continue
		}
		if err != nil {
			// The others may be as cut off as this node, and get a whole term to come back.
			k.beats = nil
		}
		return err
	}
}

func (k *Keeper) try(ctx context.Context) error {
	table, revision, err := k.opts.Register.Read(ctx)
	if err != nil {
		return err
	}
	if revision < k.revision {
		return ErrStale
	}
	k.follow(table, revision)
	next := k.propose(table)
	isDue := time.Since(*k.session.renewedAt.Load()) >= k.opts.Term/renewalsPerTerm
	if !isDue && len(next.Nodes) == len(table.Nodes) && slices.Equal(next.Owners, table.Owners) {
		return nil
	}
	sentAt := time.Now()
	if revision, err = k.opts.Register.Swap(ctx, next, revision); err != nil {
		return err
	}
	k.session.renewedAt.Store(&sentAt)
	k.follow(next, revision)
	return nil
}

// propose returns the table as this node would have it.
func (k *Keeper) propose(table Table) Table {
	next, me := table.clone(), k.session.name
	if k.leaving {
		next.strike(me)
		return next
	}
	for name, seen := range k.beats {
		if name != me && time.Since(seen.at) > k.opts.Term {
			next.strike(name)
		}
	}
	next.Nodes[me] = Node{k.opts.Address, k.opts.Settings(), table.Nodes[me].Beat + 1, k.opts.IsUnfit()}
	for shard, t := range k.tenures {
		if t.closed.Load() && next.Owners[shard] == me {
			next.Owners[shard] = ""
		}
	}
	wanted := next.share(me) - len(next.Shards(me))
	for _, shard := range next.Shards("") {
		if wanted > 0 && k.tenures[shard] == nil {
			next.Owners[shard], wanted = me, wanted-1
		}
	}
	return next
}

// follow starts and ends tenures as a table says, and notes the others' beats.
func (k *Keeper) follow(table Table, revision uint64) {
	_, listed := table.Nodes[k.session.name]
	if k.session.listed && !listed && !k.leaving {
		k.opts.Logger.Warn("the other nodes took this one for dead, so it gives up its shards and joins again")
		k.session.renewedAt.Store(new(time.Time))
		k.session = newSession()
	}
	k.session.listed = listed
	for shard, t := range k.tenures {
		if table.Owners[shard] == t.session.name {
			continue
		}
		if t.end(ErrLost); t.closed.Load() {
			delete(k.tenures, shard)
		}
	}
	if listed && !k.leaving {
		k.keepShare(table)
	}

	beats := map[string]sighting{}
	for name, node := range table.Nodes {
		if beats[name] = k.beats[name]; beats[name].beat != node.Beat {
			beats[name] = sighting{node.Beat, time.Now()}
		}
	}
	if k.beats = beats; revision > k.revision {
		k.revision = revision
		k.opts.Changed(table, k.session.name)
	}
}

func (k *Keeper) keepShare(table Table) {
	room := table.share(k.session.name)
	for _, shard := range table.Shards(k.session.name) {
		if k.tenures[shard] == nil {
			k.begin(shard)
		}
		if t := k.tenures[shard]; t.ctx.Err() == nil {
			if room--; room < 0 {
				t.end(ErrHandover)
			}
		}
	}
}

func (k *Keeper) begin(shard int) {
	t := &tenure{session: k.session}
	t.ctx, t.end = context.WithCancelCause(context.Background())
	k.tenures[shard] = t
	holds := func() bool { return time.Since(*t.session.renewedAt.Load()) < k.opts.Term-k.opts.Term/marginOfTerm }
	k.running.Go(func() {
		k.opts.Own(t.ctx, shard, holds)
		t.closed.Store(true)
		select {
		case k.wake <- struct{}{}:
		default:
		}
	})
}
