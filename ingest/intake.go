package ingest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	// Bodies get an eighth of the memory, since their batches take as much again.
	intakeShare        = 8
	defaultIntakeBytes = 256 << 20
	// queueTime is how long a request may wait for room, in all.
	queueTime = 3 * time.Second
	// slowUpload is how long a body may take to arrive while other writes wait for its room.
	slowUpload = time.Second
	queuePoll  = 10 * time.Millisecond
	// freeBytes of a body count only if they are held, so that ordinary queries never queue behind writes.
	freeBytes = 16 << 10
)

var (
	errQueueFull = fmt.Errorf("%w: too many large requests are in flight; try again", tsdb.ErrUnavailable)
	errStalled   = fmt.Errorf("%w: the body arrived too slowly; try again", tsdb.ErrUnavailable)
)

// An Intake bounds the memory of the writes in flight: their bodies, as sent and as
// inflated. The server puts [Intake.Admit] in front of every route and RPC, which
// then find it in their context:
//
//   - A body counts as it is read, so that a huge query cannot take the memory either.
//     [ReadBody] and [ReadLimited] count their buffers before they make them.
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
	uploads   map[*claim]time.Time // those that hold memory and are reading, and since when
}

// NewIntake returns the Intake of a process with a budget of so many bytes, or with none if that is 0.
func NewIntake(memory int64) *Intake {
	in := &Intake{free: memory / intakeShare, uploads: map[*claim]time.Time{}}
	if memory == 0 {
		in.free = defaultIntakeBytes
	}
	return in
}

// A claim is one request's part of an Intake, whose lock guards it.
type claim struct {
	intake *Intake
	w      http.ResponseWriter
	usage
	cut, ended bool
}

// usage is since the last release.
type usage struct {
	received, asked, held int64         // what was asked for and is not held is overdrawn
	awaited               time.Duration // in reading the body, while it had memory
	queued                time.Duration
}

type claimKey struct{}

func claimOf(ctx context.Context) *claim {
	c, _ := ctx.Value(claimKey{}).(*claim)
	return c
}

// Admit lets the requests that next serves draw on the Intake. The routes at the
// streamed paths keep only a part of their body at a time, and are left alone.
func (in *Intake) Admit(next http.Handler, streamed ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Body != http.NoBody && !slices.Contains(streamed, r.URL.Path) {
			c := &claim{intake: in, w: w}
			r = r.WithContext(context.WithValue(r.Context(), claimKey{}, c))
			r.Body = upload{r.Body, c}
			defer c.release(true)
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
	c.intake.mu.Lock()
	defer c.intake.mu.Unlock()
	return c.hold(int64(n))
}

// Release gives back all that the request holds.
func Release(ctx context.Context) {
	if c := claimOf(ctx); c != nil {
		c.release(false)
	}
}

// hold lets go of the lock while it waits.
func (c *claim) hold(n int64) error {
	in := c.intake
	for !c.take(n) {
		if c.queued >= queueTime {
			return errQueueFull
		}
		in.cutSlowUploads()
		in.mu.Unlock()
		time.Sleep(queuePoll)
		in.mu.Lock()
		c.queued += queuePoll
	}
	return nil
}

func (c *claim) take(n int64) bool {
	switch in := c.intake; {
	case c.ended: // a goroutine has outlived its handler, and nothing would give the bytes back
		return true
	case n <= in.free:
		in.free, c.held = in.free-n, c.held+n
	case in.overdrawn == nil || in.overdrawn == c:
		in.overdrawn = c
	default:
		return false
	}
	c.asked += n
	return true
}

func (c *claim) release(end bool) {
	in := c.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	in.free += c.held
	c.usage, c.ended = usage{}, c.ended || end
	delete(in.uploads, c)
	if in.overdrawn == c {
		in.overdrawn = nil
	}
}

func (in *Intake) cutSlowUploads() {
	now := time.Now()
	if now.Sub(in.swept) < queuePoll {
		return
	}
	in.swept = now
	for c, since := range in.uploads {
		if c.awaited+now.Sub(since) > slowUpload {
			c.cut = true
			_ = http.NewResponseController(c.w).SetReadDeadline(now) // fails only if the connection is gone
		}
	}
}

// An upload is a body that tells the Intake when memory is held up by its sender.
type upload struct {
	io.ReadCloser
	*claim
}

func (u upload) Read(p []byte) (int, error) {
	in := u.intake
	in.mu.Lock()
	if u.asked > 0 {
		in.uploads[u.claim] = time.Now()
	}
	in.mu.Unlock()

	n, err := u.ReadCloser.Read(p)

	in.mu.Lock()
	defer in.mu.Unlock()
	if since, ok := in.uploads[u.claim]; ok {
		u.awaited += time.Since(since)
		delete(in.uploads, u.claim)
	}
	if u.cut {
		return 0, errStalled
	}
	if u.received += int64(n); u.received > u.asked+freeBytes {
		if err := u.hold(u.received - u.asked); err != nil {
			return 0, err
		}
	}
	return n, err
}
