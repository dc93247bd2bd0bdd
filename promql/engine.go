package promql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

var (
	// ErrBadQuery marks a query that is malformed, or past a limit that is known before it runs.
	ErrBadQuery = errors.New("bad query")
	// ErrBusy marks a query that was turned away because too many others run or wait.
	ErrBusy = errors.New("too many queries at once")
)

const (
	defaultSubqueryStep = time.Minute
	// So many queries may wait for each one that may run. A dashboard sends all its panels at once.
	waitingPerSlot = 50
	bytesPerPoint  = 16
)

// Options are all optional.
type Options struct {
	Timeout       time.Duration // 2m
	Lookback      time.Duration // 5m
	MaxConcurrent int           // 20
	MaxMemory     int64         // bytes a query; 1 GiB, and at most what the store's budget gives them all
	Logger        *slog.Logger
	// Owners have the data in a cluster. The engine's own store then only lends its memory.
	Owners Owners

	// experimental turns on all that Prometheus's own test scripts assume.
	experimental bool
}

// An Engine answers queries. It is safe for concurrent use.
type Engine struct {
	db     *tsdb.DB
	opts   Options
	parser parser.Parser
	recent recentWindows
	// allowances are Prometheus's engines, by their limits on memory.
	allowances []allowance
	// A query holds a place in admitted while it waits or runs, and one in running while it runs.
	admitted, running chan struct{}
	// answering has places of its own for work on other engines' queries, which hold theirs while they wait for it.
	answering chan struct{}
}

// NewEngine returns an engine on a store.
func NewEngine(db *tsdb.DB, opts Options) *Engine {
	opts.Timeout = cmp.Or(opts.Timeout, 2*time.Minute)
	opts.Lookback = cmp.Or(opts.Lookback, 5*time.Minute)
	opts.MaxConcurrent = cmp.Or(opts.MaxConcurrent, 20)
	opts.MaxMemory = min(cmp.Or(opts.MaxMemory, 1<<30), db.Limits().QueryBytes)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))

	functions := maps.Clone(parser.Functions)
	maps.Copy(functions, uniqueFunctions)
	p := guardedParser{parser.NewParser(parser.Options{
		Functions:                   functions,
		EnableExperimentalFunctions: opts.experimental,
		EnableBinopFillModifiers:    opts.experimental,
		EnableUnquotedUTF8Names:     opts.experimental,
	})}
	return &Engine{
		db: db, opts: opts, parser: p,
		admitted:  make(chan struct{}, opts.MaxConcurrent*(1+waitingPerSlot)),
		running:   make(chan struct{}, opts.MaxConcurrent),
		answering: make(chan struct{}, opts.MaxConcurrent),
		// Some of the memory that queries share must be left for the series that an engine reads.
		allowances: newAllowances(upstream.EngineOpts{
			Logger:                   opts.Logger,
			Parser:                   p,
			Timeout:                  opts.Timeout,
			LookbackDelta:            opts.Lookback,
			NoStepSubqueryIntervalFn: func(int64) int64 { return defaultSubqueryStep.Milliseconds() },
			EnableAtModifier:         true,
			EnableNegativeOffset:     true,
			EnableDelayedNameRemoval: opts.experimental,
			UseStartTimestamps:       opts.experimental,
		}, min(opts.MaxMemory, db.Limits().QueryBytes/4*3)),
	}
}

// A Request is a query and its times, in milliseconds. With no Step, it is an instant query at Start.
type Request struct {
	Query            string
	Start, End, Step int64
	// Lookback overrides the engine's.
	Lookback time.Duration
}

// A Result is a query's answer.
type Result struct {
	// Value is one of Prometheus's Matrix, Vector, Scalar and String.
	Value       parser.Value
	Annotations annotations.Annotations
	Stats       Stats

	memory *view.Claim
}

// Release gives the answer's memory back to other queries, once the caller is done with it.
func (r *Result) Release() { r.memory.Release() }

// Stats tell where an answer came from.
type Stats struct {
	Series     int64
	RawSamples int64
	RollupRows int64
	// RollupSamples are the samples that those rows stand for.
	RollupSamples   int64
	Queued, Elapsed time.Duration
}

func (s *Stats) add(series int, read view.Stats) {
	s.Series += int64(series)
	s.RawSamples += read.RawSamples
	s.RollupRows += read.RollupRows
	s.RollupSamples += read.RollupSamples
}

// A badQueryError is an ErrBadQuery that keeps the wording of its cause.
type badQueryError struct{ error }

func (e badQueryError) Unwrap() []error { return []error{ErrBadQuery, e.error} }

func badQuery(format string, args ...any) error { return badQueryError{fmt.Errorf(format, args...)} }

// Parse parses a query.
func (e *Engine) Parse(query string) (parser.Expr, error) {
	expr, err := e.parser.ParseExpr(query)
	if err != nil {
		return nil, badQueryError{err}
	}
	return expr, nil
}

// ParseSelectors parses series selectors.
func (e *Engine) ParseSelectors(selectors []string) ([][]*labels.Matcher, error) {
	matchers, err := e.parser.ParseMetricSelectors(selectors)
	if err != nil {
		return nil, badQueryError{err}
	}
	return matchers, nil
}

// Admit waits for a place among the running queries. The caller must call leave when
// it is done, and stop when the context ends, which it does at the engine's timeout.
func (e *Engine) Admit(ctx context.Context) (_ context.Context, leave func(), err error) {
	select {
	case e.admitted <- struct{}{}:
	default:
		return nil, nil, fmt.Errorf("%w: %d are running and %d waiting", ErrBusy, cap(e.running), cap(e.admitted)-cap(e.running))
	}
	ctx, cancel := context.WithTimeout(ctx, e.opts.Timeout)
	select {
	case e.running <- struct{}{}:
		return ctx, func() { cancel(); <-e.running; <-e.admitted }, nil
	case <-ctx.Done():
		defer cancel()
		<-e.admitted
		return nil, nil, fmt.Errorf("waiting behind %d running queries: %w", cap(e.running), ctx.Err())
	}
}

// Query answers a query. It stops when ctx ends, or at the engine's timeout. The caller must release the result.
func (e *Engine) Query(ctx context.Context, r Request) (*Result, error) {
	arrived := time.Now()
	ctx, leave, err := e.Admit(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()

	started := time.Now()
	var result *Result
	retry := e.db.Retry
	if e.opts.Owners != nil {
		retry = e.opts.Owners.Retry
	}
	err = retry(func() (err error) {
		result, err = e.run(ctx, r)
		return err
	})
	if err != nil {
		if ctx.Err() != nil {
			return nil, fmt.Errorf("query stopped after %s: %w", time.Since(arrived).Round(time.Millisecond), ctx.Err())
		}
		return nil, err
	}
	result.Stats.Queued, result.Stats.Elapsed = started.Sub(arrived), time.Since(started)
	return result, nil
}

func (e *Engine) run(ctx context.Context, r Request) (result *Result, err error) {
	if r.Step == 0 {
		r.End = r.Start
	}
	if err := checkTimes(r); err != nil {
		return nil, err
	}
	snapshot, err := e.db.Snapshot()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, snapshot.Close())
		} else {
			result.memory, err = snapshot.CloseKeeping(sizeOf(result.Value))
		}
	}()
	p := e.newPlanner(ctx, snapshot)
	statement, err := p.parse(r)
	if err != nil {
		return nil, err
	}
	if e.opts.Owners != nil {
		c := newCluster(p, r, statement.Expr)
		defer c.close()
		p.source = c
	}

	steps := newGrid(r.Start, r.End, max(r.Step, 1))
	if err := checkSubqueries(statement.Expr, steps); err != nil {
		return nil, err
	}
	if err := p.rewrite(&statement.Expr, steps); err != nil {
		return nil, err
	}
	if t := p.tableOf(statement.Expr); t != nil && !e.opts.experimental {
		value, err := p.answer(t, r.Step == 0)
		return &Result{Value: value, Annotations: p.annotations, Stats: p.stats}, err
	}
	value, err := p.evaluate(statement)
	return &Result{Value: value, Annotations: p.annotations, Stats: p.stats}, err
}

func (p *planner) parse(r Request) (*parser.EvalStmt, error) {
	query, err := prepare(p.ctx, p.engine.allowances[0].engine(), r, nil)
	if err != nil {
		return nil, badQueryError{err}
	}
	statement := query.Statement().(*parser.EvalStmt)
	p.lookback = statement.LookbackDelta.Milliseconds()
	return statement, nil
}

func prepare(ctx context.Context, engine *upstream.Engine, r Request, q storage.Queryable) (upstream.Query, error) {
	opts := upstream.NewPrometheusQueryOpts(false, r.Lookback, nil)
	if r.Step == 0 {
		return engine.NewInstantQuery(ctx, q, opts, r.Query, time.UnixMilli(r.Start))
	}
	return engine.NewRangeQuery(ctx, q, opts, r.Query, time.UnixMilli(r.Start), time.UnixMilli(r.End), time.Duration(r.Step)*time.Millisecond)
}
