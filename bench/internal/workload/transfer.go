package workload

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os/exec"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/fleet"
	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// transfer moves an hour of a fleet in as a file, and out again in each way that a peer has.
func transfer(o Options) (plan, error) {
	f := recentScrapes(o, 100, time.Hour)
	sent := f.recording()
	readBack := func(ctx context.Context, t *trial) error {
		// Late scrapes fall after the end.
		one := extract{t, "one host", f.start, f.end.Add(f.interval), "instance", fleet.Instance(0), sent[:f.perHost()]}
		all := extract{t, "all hosts", one.start, one.end, "env", "production", sent}
		for _, e := range []extract{one, all} {
			if err := e.timeAll(ctx); err != nil {
				return err
			}
		}
		return f.checkEverywhere(ctx, t)
	}
	return plan{
		title: fmt.Sprintf("**Transfer**: %v", f),
		parts: []plan{{
			only: []server.System{server.Rollcall, server.VictoriaMetrics},
			load: func(ctx context.Context, s *server.Server) error {
				if s.System == server.Rollcall {
					return load.Upload(ctx, s.URL()+"/v1/imports", sent)
				}
				return load.Upload(ctx, s.URL()+"/api/v1/import/prometheus", sent)
			},
			cpu:    costPer("Import of Prometheus's text: CPU a sample", "ns", f.samples(), 2),
			verify: readBack,
		}, {
			only:   []server.System{server.Prometheus},
			load:   f.remoteWrite(40),
			verify: readBack,
		}},
	}, nil
}

// An extract is the samples of the series with a label's value.
type extract struct {
	*trial
	name         string
	start, end   time.Time
	label, value string
	want         series.Set
}

func (e extract) timeAll(ctx context.Context) error {
	read := func(form promapi.ReadForm) func(io.Writer) (time.Duration, error) {
		return func(dst io.Writer) (time.Duration, error) {
			return e.clock(func() error { return e.server.Read(ctx, dst, form, e.start, e.end, e.label, e.value) })
		}
	}
	if e.server.System != server.Prometheus {
		export := func(dst io.Writer) (time.Duration, error) { return e.export(ctx, dst) }
		if err := e.time("Export as JSON Lines", export, e.same(decodeExport)); err != nil || !e.isRollcall() {
			return err
		}
	}
	if err := e.time("Remote read of samples", read(promapi.Samples), e.same(promapi.DecodeSamples)); err != nil {
		return err
	}
	return e.time("Remote read of chunks", read(promapi.Chunks), func(body []byte) error {
		samples, err := promapi.CountChunked(body)
		if err == nil && samples != e.want.Samples() {
			err = fmt.Errorf("%d samples, want %d", samples, e.want.Samples())
		}
		return err
	})
}

func (e extract) time(name string, fetch func(io.Writer) (time.Duration, error), check func(body []byte) error) error {
	if name += ", " + e.name; !e.options.Queries.MatchString(name) {
		return nil
	}
	var body bytes.Buffer
	if _, err := fetch(&body); err != nil {
		return err
	}
	// VictoriaMetrics rounds some values.
	if e.server.System != server.VictoriaMetrics {
		e.result.check(fmt.Sprintf("%s on %s", name, e.server.System), check(body.Bytes()))
	}
	took, err := e.typical(minTiming, func() (time.Duration, error) { return fetch(io.Discard) })
	e.setTime(name, took)
	return err
}

// same returns a check that a body holds what was sent.
func (e extract) same(decode func([]byte) (series.Set, error)) func([]byte) error {
	return func(body []byte) error {
		got, err := decode(body)
		if err != nil {
			return err
		}
		return promapi.DiffSeries(got, e.want, series.SameBits)
	}
}

// export times Rollcall's command, which writes the JSON, together with the server.
func (e extract) export(ctx context.Context, dst io.Writer) (time.Duration, error) {
	selector := fmt.Sprintf("{%s=%q}", e.label, e.value)
	if !e.isRollcall() {
		return e.clock(func() error { return e.server.Get(ctx, dst, "/api/v1/export?match[]="+url.QueryEscape(selector)) })
	}
	cmd := exec.CommandContext(ctx, e.options.Binaries[server.Rollcall], "export", "--url", e.server.URL(), selector)
	var said bytes.Buffer
	cmd.Stdout, cmd.Stderr = dst, &said
	took, err := e.clock(cmd.Run)
	if err != nil {
		return 0, fmt.Errorf("%v: %w: %s", cmd, err, &said)
	}
	if e.options.CPU {
		took += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	return took, nil
}

// decodeExport joins the lines of Rollcall's export, of which a series has one a day.
func decodeExport(body []byte) (series.Set, error) {
	var set series.Set
	places := map[string]int{}
	for text := range bytes.Lines(body) {
		var line struct {
			Labels     series.Labels `json:"labels"`
			Timestamps []int64       `json:"timestamps"`
			Values     []float64     `json:"values"`
		}
		if err := json.Unmarshal(text, &line); err != nil {
			return nil, err
		}
		if line.Labels == nil {
			continue
		}
		key := line.Labels.String()
		if _, known := places[key]; !known {
			places[key], set = len(set), append(set, series.Series{Labels: line.Labels})
		}
		s := &set[places[key]]
		s.Times, s.Values = append(s.Times, line.Timestamps...), append(s.Values, line.Values...)
	}
	return set, nil
}
