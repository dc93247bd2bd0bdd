package promql

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// Waking another core and warming its buffers costs about this much, so smaller jobs stay on one.
const worthSharing = 200 * time.Microsecond

// failOnPanic is deferred by the goroutines of a query, so that a panic ends only that.
func failOnPanic(fail context.CancelCauseFunc) {
	if cause := recover(); cause != nil {
		fail(fmt.Errorf("internal error: %v\n%s", cause, debug.Stack()))
	}
}

// parallel does jobs 0 to n-1, until one fails or ctx ends. It calls newWorker,
// always on the calling goroutine, for each goroutine that takes part.
func parallel(ctx context.Context, n int, newWorker func() func(job int) error) error {
	if n == 0 {
		return nil
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	cores := runtime.GOMAXPROCS(0)
	// Neighbouring series share pages and times, so each turn takes several.
	turn := int64(min(max(n/(8*cores), 1), 512))
	var next atomic.Int64
	done := ctx.Done()

	// work does jobs until none is left, or more returns false between turns.
	work := func(do func(int) error, more func() bool) {
		defer failOnPanic(fail)
		for more() {
			end := next.Add(turn)
			if end-turn >= int64(n) {
				return
			}
			for job := int(end - turn); job < min(int(end), n); job++ {
				select {
				case <-done:
					return
				default:
				}
				if err := do(job); err != nil {
					fail(err)
					return
				}
			}
		}
	}

	own, started := newWorker(), time.Now()
	always := func() bool { return true }
	if n < 256 {
		work(own, func() bool { return time.Since(started) < worthSharing })
	}
	var helpers sync.WaitGroup
	for i := 1; i < cores && next.Load()+int64(i)*turn < int64(n); i++ {
		do := newWorker()
		helpers.Go(func() { work(do, always) })
	}
	work(own, always)
	helpers.Wait()
	return context.Cause(ctx)
}
