package view

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// ErrTooLarge marks a read that needs more memory than all of them have together.
var ErrTooLarge = errors.New("the query needs more memory than the budget gives queries")

// What a read takes, with what its caller usually makes of it.
const (
	bytesPerMember = 40
	bytesPerSeries = 160
	// For a series whose labels are built, or a pair that is counted.
	bytesPerLabels = 256
	// Besides its text. Lists of values are copied as they are joined.
	bytesPerValue = 48
)

const (
	// Memory is claimed in grants of this size. The first is free, so that small queries never wait.
	grant = 1 << 20
	// A claim waits this long for others to end.
	patience = 5 * time.Second
	poll     = 2 * time.Millisecond
)

// A Pool is the memory that all reads share.
type Pool struct {
	Limit int64
	// Busy is wrapped by the error of a read that would fit, but for the others.
	Busy error

	mu sync.Mutex
	// stalled is the part of used whose holders wait for more.
	used, stalled int64
}

// A Claim is one read's part of a pool. It is safe for concurrent use, and a nil one has no limit.
type Claim struct {
	pool *Pool
	// Of wanted, selected is for the largest selection so far. The earlier ones are garbage by then.
	wanted, selected atomic.Int64

	mu      sync.Mutex
	granted atomic.Int64
}

// NewClaim returns an empty claim.
func (p *Pool) NewClaim() *Claim { return &Claim{pool: p} }

// Take adds to the claim.
func (c *Claim) Take(bytes int) error {
	if c == nil {
		return nil
	}
	wanted := c.wanted.Add(int64(bytes))
	if wanted <= c.granted.Load()+grant {
		return nil
	}
	if wanted > c.pool.Limit {
		return fmt.Errorf("%w, which is %d MiB: select fewer series or use a longer step, or raise --memory", ErrTooLarge, c.pool.Limit>>20)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	held := c.granted.Load()
	more := max(0, wanted/grant*grant-held)
	if !c.pool.take(held, more) {
		return fmt.Errorf("%w: other queries hold the memory that this one needs", c.pool.Busy)
	}
	c.granted.Add(more)
	return nil
}

// take waits for room, unless all who could make any are waiting too.
func (p *Pool) take(held, more int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled += held
	defer func() { p.stalled -= held }()
	for began := time.Now(); p.used+more > p.Limit; {
		if p.stalled == p.used || time.Since(began) > patience {
			return false
		}
		p.mu.Unlock()
		time.Sleep(poll)
		p.mu.Lock()
	}
	p.used += more
	return true
}

// selects notes the size that a selection has reached.
func (c *Claim) selects(bytes int) error {
	if c == nil || int64(bytes) <= c.selected.Load() {
		return nil
	}
	return c.Take(bytes - int(c.selected.Swap(int64(bytes))))
}

// fitting returns how many series of one source can be selected with ease, or most if that is fewer.
func (c *Claim) fitting(most int) int {
	if c == nil {
		return most
	}
	return int(min(int64(most), c.pool.Limit/4/(bytesPerMember+bytesPerSeries)))
}

// Room returns how much more the claim can take: without getting in the way of others, and at most.
func (c *Claim) Room() (spare, most int64) {
	if c == nil {
		return math.MaxInt64, math.MaxInt64
	}
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	// However many take what is spare, half of the pool stays for those who need it.
	return (c.pool.Limit/2 - c.pool.used) / 4, c.pool.Limit - c.wanted.Load()
}

// Return takes bytes off the claim, if they are more than none.
func (c *Claim) Return(bytes int64) {
	if c == nil || bytes <= 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	surplus := c.granted.Load() - c.wanted.Add(-bytes)/grant*grant
	if surplus <= 0 {
		return
	}
	c.granted.Add(-surplus)
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.pool.used -= surplus
}

// Release returns all of the claim.
func (c *Claim) Release() { c.shrinkTo(0) }

func (c *Claim) shrinkTo(bytes int64) {
	if c != nil {
		c.Return(c.wanted.Load() - bytes)
	}
}

func (sel *Selection) bytes() int {
	return bytesPerMember*len(sel.members) + bytesPerSeries*len(sel.Series)
}
