package ingest

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	// Bodies get an eighth of the memory, since their batches take as much again.
	intakeShare        = 8
	defaultIntakeBytes = 256 << 20
	// queueTime is how long a write waits for room.
	queueTime = 3 * time.Second
	// slowUpload is how long a body may take to arrive while other writes wait for its room.
	slowUpload = time.Second
	queuePoll  = 10 * time.Millisecond
)

var (
	errQueueFull = fmt.Errorf("%w: too many writes are in flight; try again", tsdb.ErrUnavailable)
	errStalled   = fmt.Errorf("%w: the body arrived too slowly; try again", tsdb.ErrUnavailable)
)

// An Intake bounds the memory of the writes in flight: their bodies, as sent and as
// inflated. The server puts [Intake.Admit] in front of every route and RPC, which
// then find it in their context:
//
//   - [ReadBody] and [ReadLimited] count what they read by themselves.
//   - Call [Hold] before making any other buffer that the sender chooses the size of,
//     as for a snappy block. An RPC holds the size of its message.
//   - All is given back when the handler returns. A stream calls [Release] after each message.
//
// A write that finds no room waits for a few seconds, and then fails with
// tsdb.ErrUnavailable, which [Writer.Fail] makes a 503 with Retry-After. While it
// waits, slow uploads are cut off. One request at a time may go past the limit, so
// that requests cannot all wait for each other, and the largest fits any budget.
type Intake struct {
	mu        sync.Mutex
	free      int64
	overdrawn *claim
	swept     time.Time            // when slow uploads were last looked for
	uploads   map[*claim]time.Time // when each began, less the time that it spent in the queue
}

// NewIntake returns the Intake of a process with a budget of so many bytes, or with none if that is 0.
func NewIntake(memory int64) *Intake {
	in := &Intake{free: memory / intakeShare, uploads: map[*claim]time.Time{}}
	if memory == 0 {
		in.free = defaultIntakeBytes
	}
	return in
}

// A claim is one request's part of an Intake, whose lock guards it. A nil claim has no limit.
type claim struct {
	intake      *Intake
	w           http.ResponseWriter
	held        int64
	queued, cut bool
}

type claimKey struct{}

func claimOf(ctx context.Context) *claim {
	c, _ := ctx.Value(claimKey{}).(*claim)
	return c
}

// Admit lets the requests that next serves draw on the Intake.
func (in *Intake) Admit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			r = r.WithContext(context.WithValue(r.Context(), claimKey{}, &claim{intake: in, w: w}))
			defer Release(r.Context())
		}
		next.ServeHTTP(w, r)
	})
}

// Hold counts n more bytes for the request that ctx belongs to, and waits for room if it must.
func Hold(ctx context.Context, n int) error {
	c := claimOf(ctx)
	if c == nil {
		return nil
	}
	in := c.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	defer func() { c.queued = false }()
	for waited := time.Duration(0); ; {
		switch {
		case c.cut:
			return errStalled
		case c.take(int64(n)):
			return nil
		case waited >= queueTime || ctx.Err() != nil:
			return errQueueFull
		}
		c.queued = true
		in.cutSlowUploads()
		waited += c.pause()
	}
}

// Release gives back all that the request holds.
func Release(ctx context.Context) {
	c := claimOf(ctx)
	if c == nil {
		return
	}
	in := c.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	in.free, c.held = in.free+c.held, 0
	if in.overdrawn == c {
		in.overdrawn = nil
	}
}

func (c *claim) take(n int64) bool {
	switch in := c.intake; {
	case n <= in.free:
		in.free, c.held = in.free-n, c.held+n
	case in.overdrawn == nil || in.overdrawn == c:
		in.overdrawn = c
	default:
		return false
	}
	return true
}

// pause lets go of the lock for a moment, which does not count as the sender's time.
func (c *claim) pause() time.Duration {
	in, start := c.intake, time.Now()
	in.mu.Unlock()
	time.Sleep(queuePoll)
	in.mu.Lock()
	paused := time.Since(start)
	if began, ok := in.uploads[c]; ok {
		in.uploads[c] = began.Add(paused)
	}
	return paused
}

func (in *Intake) cutSlowUploads() {
	now := time.Now()
	if now.Sub(in.swept) < queuePoll {
		return
	}
	in.swept = now
	for c, began := range in.uploads {
		if !c.queued && now.Sub(began) > slowUpload {
			c.cut = true
			_ = http.NewResponseController(c.w).SetReadDeadline(now) // fails only if the connection is gone
		}
	}
}

func (c *claim) beginUpload() {
	if c == nil {
		return
	}
	c.intake.mu.Lock()
	defer c.intake.mu.Unlock()
	c.intake.uploads[c] = time.Now()
}

// endUpload returns an error if the upload was cut off.
func (c *claim) endUpload() error {
	if c == nil {
		return nil
	}
	c.intake.mu.Lock()
	defer c.intake.mu.Unlock()
	if delete(c.intake.uploads, c); c.cut {
		return errStalled
	}
	return nil
}
