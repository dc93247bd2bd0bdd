package api

import (
	"context"
	"errors"
	"time"

	upstream "github.com/prometheus/prometheus/promql"

	"github.com/rollcall-tsdb/rollcall/api/promjson"
	"github.com/rollcall-tsdb/rollcall/promql"
)

const maxSteps = 11_000

func (a *API) query(c *call) error {
	at := param(&c.params, "time", time.Now().UnixMilli(), parseTime)
	return a.evaluate(c, promql.Request{Start: at, End: at})
}

func (a *API) queryRange(c *call) error {
	c.require("start", "end", "step")
	var request promql.Request
	request.Start, request.End = c.orderedBounds()
	request.Step = param(&c.params, "step", 0, parseDuration).Milliseconds()
	c.checkSteps(request)
	return a.evaluate(c, request)
}

func (p *params) checkSteps(r promql.Request) {
	if r.Step <= 0 {
		p.reject("step", errors.New("zero or negative query resolution step widths are not accepted. The least is 1ms"))
	} else if (r.End-r.Start)/r.Step > maxSteps {
		p.reject("step", errors.New("exceeded maximum resolution of 11,000 points per timeseries. Try decreasing the query resolution (?step=XX)"))
	}
}

// run evaluates a request, and cuts its value to a limit on series. The caller must release the result.
func (a *API) run(ctx context.Context, request promql.Request, limit int) (*promql.Result, error) {
	request.Lookback = max(0, request.Lookback)
	result, err := a.engine().Query(ctx, request)
	if errors.Is(err, promql.ErrBadQuery) {
		return nil, invalidParameter("query", err)
	} else if err != nil {
		return nil, err
	}
	switch v := result.Value.(type) {
	case upstream.Matrix:
		result.Value = truncate(&result.Annotations, v, limit)
	case upstream.Vector:
		result.Value = truncate(&result.Annotations, v, limit)
	}
	return result, nil
}

// evaluate completes a request that has its times, runs it and responds.
func (a *API) evaluate(c *call, request promql.Request) error {
	request.Query = c.form.Get("query")
	request.Lookback = param(&c.params, "lookback_delta", 0, parseDuration)
	limit, patience := c.limit(), param(&c.params, "timeout", 0, parsePositiveDuration)
	if c.err != nil {
		return c.err
	}
	ctx := c.r.Context()
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	result, err := a.run(ctx, request, limit)
	if err != nil {
		return err
	}
	defer result.Release()
	c.notes = result.Annotations
	c.respond(func(out *promjson.Writer) {
		out.Raw(`{"resultType":`)
		out.String(string(result.Value.Type()))
		out.Raw(`,"result":`)
		out.Value(result.Value)
		if c.form.Get("stats") != "" {
			out.Raw(`,"stats":`)
			writeStats(out, result.Stats)
		}
		out.Raw("}")
	})
	return nil
}

// writeStats gives Prometheus's shape, with 0 for what the engine does not
// measure apart, and then where the samples came from.
func writeStats(out *promjson.Writer, s promql.Stats) {
	seconds := func(before string, d time.Duration) { out.Raw(before); out.Number(d.Seconds()) }
	count := func(before string, n int64) { out.Raw(before); out.Int(n) }

	seconds(`{"timings":{"evalTotalTime":`, s.Elapsed)
	seconds(`,"resultSortTime":0,"queryPreparationTime":0,"innerEvalTime":`, s.Elapsed)
	seconds(`,"execQueueTime":`, s.Queued)
	seconds(`,"execTotalTime":`, s.Queued+s.Elapsed)
	count(`},"samples":{"totalQueryableSamples":`, s.RawSamples+s.RollupSamples)
	count(`,"samplesRead":`, s.RawSamples+s.RollupRows)
	count(`,"seriesTouched":`, s.Series)
	count(`,"peakSamples":0},"sources":{"rawSamples":`, s.RawSamples)
	count(`,"rollupRows":`, s.RollupRows)
	count(`,"rollupSamples":`, s.RollupSamples)
	out.Raw("}}")
}
