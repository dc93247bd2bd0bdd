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
	// rollcall, if set, is how Rollcall is asked the same question.
	rollcall *promapi.Request
	// near, if set, replaces the tolerance for rounding.
	near promapi.Tolerance
}

func (q query) tolerance() promapi.Tolerance {
	if q.near != nil {
		return q.near
	}
	return promapi.Rounding(0)
}

// trial is one plan on one system.
type trial struct {
	options Options
	plan    plan
	server  *server.Server
	result  *Result
	answers map[string]promapi.Answer
}

func (t *trial) isRollcall() bool { return t.server.System == server.Rollcall }

func (t *trial) set(m report.Measure, figure float64) { t.result.Set(m, t.server.System, figure) }

func (t *trial) setCost(c cost, total int64) {
	if c.per > 0 {
		t.set(c.Measure, float64(total)/float64(c.per))
	}
}

func (t *trial) run(ctx context.Context) error {
	if config := t.plan.rollcallConfig; config != "" && t.isRollcall() {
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
	request := q.request
	if q.rollcall != nil && t.isRollcall() {
		request = *q.rollcall
	}
	answer, err := t.server.Ask(ctx, request)
	if err != nil {
		return err
	}
	if answer.Empty() {
		return fmt.Errorf("%v: the answer is empty", request)
	}
	t.answers[q.name] = answer

	var runs []time.Duration
	for began := time.Now(); len(runs) < t.options.Runs || time.Since(began) < minTiming; {
		sent := time.Now()
		if err := t.server.Fetch(ctx, io.Discard, request); err != nil {
			return err
		}
		runs = append(runs, time.Since(sent))
	}
	slices.Sort(runs)
	t.set(report.Measure{Name: q.name, Unit: "ms", Target: q.target}, runs[len(runs)/2].Seconds()*1000)
	return nil
}
