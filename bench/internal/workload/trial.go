package workload

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// minTiming gives quick queries more runs, since theirs are the noisiest.
const minTiming = 250 * time.Millisecond

// query is a timed request.
type query struct {
	name    string
	target  float64
	request promapi.Request
	// againstRow, if set, names the row that takes the peers' place.
	againstRow string
	// spellings are how some systems are asked the same question.
	spellings map[server.System]promapi.Request
	// near, if set, replaces the tolerance for rounding.
	near promapi.Tolerance
}

func (q query) tolerance() promapi.Tolerance {
	if q.near != nil {
		return q.near
	}
	return promapi.Rounding(0)
}

// requestTo returns the query as a system is asked it.
func (q query) requestTo(system server.System) promapi.Request {
	if request, differs := q.spellings[system]; differs {
		return request
	}
	return q.request
}

// outcome is what a system made of a query.
type outcome struct {
	answer promapi.Answer
	took   time.Duration
}

// trial is one plan on one system.
type trial struct {
	options  Options
	plan     plan
	server   *server.Server
	result   *Result
	outcomes map[string]outcome
}

func (t *trial) isRollcall() bool { return t.server.System == server.Rollcall }

func (t *trial) set(m report.Measure, figure float64) { t.result.Set(m, t.server.System, figure) }

func (t *trial) setCost(c cost, total int64) {
	if c.per > 0 {
		t.set(c.Measure, float64(total)/float64(c.per))
	}
}

func (t *trial) run(ctx context.Context) error {
	configs := map[server.System]string{server.Rollcall: t.plan.rollcallConfig, server.Prometheus: t.plan.prometheusConfig}
	if config := configs[t.server.System]; config != "" {
		if err := t.server.Configure(config); err != nil {
			return err
		}
	}
	if err := t.server.Start(ctx); err != nil {
		return err
	}
	if err := t.ingest(ctx); err != nil {
		return err
	}
	for _, q := range t.plan.queries {
		if err := t.timeQuery(ctx, q); err != nil {
			return fmt.Errorf("%s: %w", q.name, err)
		}
	}
	if t.plan.verify != nil {
		if err := t.plan.verify(ctx, t); err != nil {
			return err
		}
	}
	if t.plan.disk.per == 0 {
		return nil
	}
	size, err := t.server.DiskBytes(ctx)
	t.setCost(t.plan.disk, size)
	return err
}

func (t *trial) ingest(ctx context.Context) error {
	before, err := t.server.CPU()
	if err != nil {
		return err
	}
	if err := t.plan.load(ctx, t.server); err != nil {
		return err
	}
	if t.plan.compact {
		if err := t.server.Compact(ctx); err != nil {
			return err
		}
	}
	if err := t.server.Settle(ctx); err != nil {
		return err
	}
	after, err := t.server.CPU()
	if err != nil {
		return err
	}
	t.setCost(t.plan.cpu, (after - before).Nanoseconds())
	memory, err := t.server.PeakMemory()
	t.setCost(t.plan.memory, memory)
	return err
}

func (t *trial) timeQuery(ctx context.Context, q query) error {
	if !t.options.Queries.MatchString(q.name) {
		return nil
	}
	request := q.requestTo(t.server.System)
	answer, err := t.server.Ask(ctx, request)
	if err != nil {
		return err
	}
	least, alone := time.Duration(0), t.plan.together == ""
	if alone {
		if least = minTiming; answer.Empty() {
			return fmt.Errorf("%v: the answer is empty", request)
		}
	}
	took, err := t.typical(least, func() (time.Duration, error) {
		return t.clock(func() error { return t.server.Fetch(ctx, io.Discard, request) })
	})
	if t.outcomes[q.name] = (outcome{answer, took}); alone {
		t.set(report.Measure{Name: q.name, Unit: "ms", Target: q.target, AgainstRow: q.againstRow}, milliseconds(took))
	}
	return err
}

// setTime records a time that should be half the better peer's.
func (t *trial) setTime(name string, took time.Duration) {
	t.set(report.Measure{Name: name, Unit: "ms", Target: 2}, milliseconds(took))
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// typical repeats run as often as the options say, and for at least the given time. It returns
// the median, but of CPU time over a given time the mean, which shares out the collecting of garbage.
func (t *trial) typical(least time.Duration, run func() (time.Duration, error)) (time.Duration, error) {
	var runs []time.Duration
	var total time.Duration
	for began := time.Now(); len(runs) < t.options.Runs || time.Since(began) < least; {
		took, err := run()
		if err != nil {
			return 0, err
		}
		runs, total = append(runs, took), total+took
	}
	if t.options.CPU && least > 0 {
		return total / time.Duration(len(runs)), nil
	}
	return percentile(runs, 50), nil
}

func percentile(times []time.Duration, percent int) time.Duration {
	slices.Sort(times)
	return times[len(times)*percent/100]
}

// clock times work, which may start the server, by the clock or by the server's CPU time.
func (t *trial) clock(work func() error) (time.Duration, error) {
	if !t.options.CPU {
		began := time.Now()
		err := work()
		return time.Since(began), err
	}
	before, _ := t.server.CPU() // A server that is yet to start has used none.
	if err := work(); err != nil {
		return 0, err
	}
	after, err := t.server.CPU()
	return after - before, err
}
