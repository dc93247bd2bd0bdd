package promql

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/storage"

	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// Prometheus's engine cannot ask for memory as it goes: it has a limit on its points, which
// is fixed when it is made. So there is an engine for each of some limits, and a query claims
// the whole limit of the one that it uses. If that proves too little, it moves to a larger one.

// An allowance is an engine and its limit.
type allowance struct {
	bytes  int64
	engine func() *upstream.Engine
}

// leastAllowance is within what a claim gets without waiting.
const leastAllowance = 256 << 10

// newAllowances returns them in ascending order, each twice the one before.
func newAllowances(opts upstream.EngineOpts, most int64) (all []allowance) {
	for bytes := most; bytes >= leastAllowance || all == nil; bytes /= 2 {
		limited := opts
		limited.MaxSamples = int(bytes / bytesPerPoint)
		all = append(all, allowance{bytes, sync.OnceValue(func() *upstream.Engine { return upstream.NewEngine(limited) })})
	}
	slices.Reverse(all)
	return all
}

// allow returns the least allowance that has the wanted bytes, or the nearest that a claim has room
// for. While memory is plentiful it gives more, so that the work seldom has to be done again.
func (e *Engine) allow(wanted int64, claim *view.Claim) allowance {
	spare, room := claim.Room()
	chosen := e.allowances[0]
	for _, larger := range e.allowances[1:] {
		if larger.bytes <= room && (chosen.bytes < wanted || larger.bytes <= spare) {
			chosen = larger
		}
	}
	return chosen
}

// evaluate leaves what remains of a rewritten query to Prometheus's engine.
func (p *planner) evaluate(statement *parser.EvalStmt) (parser.Value, error) {
	if err := p.handOver(); err != nil {
		return nil, err
	}
	var given int64
	for _, t := range p.tables {
		for _, r := range t.rows {
			given += bytesPerPoint * int64(len(r.values))
		}
	}
	// The engine copies what it is given, and an operator makes as much again.
	allowed, stats, restore := p.engine.allow(2*given, p.snapshot.Memory), p.stats, remember(statement.Expr)
	for {
		value, err := p.evaluateWithin(allowed, statement)
		if tooMany := upstream.ErrTooManySamples(""); !errors.As(err, &tooMany) {
			return value, err
		}
		larger := p.engine.allow(4*allowed.bytes, p.snapshot.Memory)
		if larger.bytes <= allowed.bytes {
			return nil, fmt.Errorf("%w: %w", outOfMemory(allowed.bytes), err)
		}
		allowed, p.stats = larger, stats
		restore()
	}
}

// evaluateWithin claims an allowance, and keeps of it what the value takes.
func (p *planner) evaluateWithin(allowed allowance, statement *parser.EvalStmt) (parser.Value, error) {
	store := storage.QueryableFunc(func(mint, maxt int64) (storage.Querier, error) { return p.source.querier(mint, maxt), nil })
	// An engine takes a statement only as text, so it gets one to overwrite.
	query, err := allowed.engine().NewInstantQuery(p.ctx, store, nil, "0", statement.Start)
	if err != nil {
		return nil, err
	}
	*query.Statement().(*parser.EvalStmt) = *statement
	if err := p.snapshot.Memory.Take(int(allowed.bytes)); err != nil {
		return nil, err
	}
	// The query is not closed: that would hand the answer's points to a pool while the caller reads them.
	result := query.Exec(p.ctx)
	p.snapshot.Memory.Return(allowed.bytes - sizeOf(result.Value))
	p.annotations.Merge(result.Warnings)
	return result.Value, result.Err
}

// remember returns a function that undoes what an evaluation does to an
// expression: it fills the selectors, and puts others in place of subqueries.
func remember(expr parser.Expr) (restore func()) {
	var steps []func()
	for _, node := range nodesOf(expr) {
		switch n := node.(type) {
		case *parser.VectorSelector:
			was := *n
			steps = append(steps, func() { *n = was })
		case *parser.Call:
			args := slices.Clone(n.Args)
			steps = append(steps, func() { copy(n.Args, args) })
		}
	}
	return func() {
		for _, step := range steps {
			step()
		}
	}
}

// sizeOf returns about the memory that a value takes.
func sizeOf(value parser.Value) int64 {
	bytes := 0
	switch v := value.(type) {
	case upstream.Matrix:
		for _, series := range v {
			bytes += rowOverhead + bytesPerPoint*len(series.Floats)
			for _, point := range series.Histograms {
				bytes += bytesPerPoint + point.H.Size()
			}
		}
	case upstream.Vector:
		for _, sample := range v {
			if bytes += rowOverhead; sample.H != nil {
				bytes += sample.H.Size()
			}
		}
	}
	return int64(bytes)
}
