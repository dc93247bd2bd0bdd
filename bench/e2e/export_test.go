package e2e

import (
	"math"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

func output(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	printed, err := cmd.Output()
	must(t, err)
	return string(printed)
}

// condaProgram returns the path of a program, whose package it installs from conda-forge if need be.
func condaProgram(t *testing.T, pkg, program string) string {
	t.Helper()
	path, err := checkout.Conda(t.Context(), pkg, program)
	needs(t, program+", or micromamba to install it", err)
	return path
}

func TestDuckDBReadsOurParquet(t *testing.T) {
	duckdb, dir := condaProgram(t, "duckdb-cli", "duckdb"), t.TempDir()
	const midnight = 1427241600000 // 2015-03-25
	long := series.Series{Labels: series.Labels{series.NameLabel: "m", "host": "a/b=c", "zone": "Zürich"}}
	for i := range int64(100_000) {
		long.Append(midnight+(i-50_000)*1000, float64(i)/2)
	}
	bare := series.Series{Labels: series.Labels{series.NameLabel: "m"}, Times: []int64{midnight + 1}, Values: []float64{-7}}
	// A NaN must not spoil the statistics by which readers skip data.
	odd := series.Series{Labels: series.Labels{series.NameLabel: "odd"}, Times: []int64{1, 2, 3, 4}, Values: []float64{math.NaN(), 5, 1, math.NaN()}}
	s := startWith(t, server.Rollcall, series.Set{long, bare, odd})
	must(t, s.Configure("rollups: [{match: views, kind: event, unique: [user]}]"))
	must(t, s.Restart(t.Context()))
	reply, err := http.Post(s.URL()+"/api/v1/events?metric=views", "application/json",
		strings.NewReader(`[{"timestamp":1427241600,"user":"a"},{"timestamp":1427241601,"user":"b"}]`))
	must(t, err)
	reply.Body.Close()
	output(t, dir, binaries[server.Rollcall], "export", "--url", s.URL(), "m", "--format=parquet", "--partition-by=host", "-o", "raw")
	output(t, dir, binaries[server.Rollcall], "export", "--url", s.URL(), "m", "views", "--format=parquet", "--rollups=day", "-o", "rows")
	output(t, dir, binaries[server.Rollcall], "export", "--url", s.URL(), "odd", "--format=parquet", "-o", "odd")

	for query, want := range map[string]string{
		`select date, host, metric, labels['zone'], count(*), sum(value), min(epoch_ms(timestamp)), count(histogram) from 'raw/*/*/*.parquet' group by all order by all`: "" +
			"2015-03-24|a/b=c|m|Zürich|50000|624987500.0|1427191600000|0\n" +
			"2015-03-25|a/b=c|m|Zürich|50000|1874987500.0|1427241600000|0\n" +
			"2015-03-25|NULL|m|NULL|1|-7.0|1427241600001|0\n",
		`select value from 'odd/*/*.parquet' where value < 3`:                        "1.0\n",
		`select count(*) from 'odd/*/*.parquet' where isnan(value)`:                  "2\n",
		`select distinct typeof(labels), typeof(timestamp) from 'raw/*/*/*.parquet'`: "MAP(VARCHAR, VARCHAR)|TIMESTAMP WITH TIME ZONE\n",
		`select metric, sum(count), min("first"), max(sketches[1].estimate), count(fold) from 'rows/*/*.parquet' group by all order by all`: "" +
			"m|100001.0|-7.0|NULL|0\nviews|2.0|NULL|2|1\n",
	} {
		if got := output(t, dir, duckdb, "-list", "-noheader", "-nullvalue", "NULL", "-c", query); got != want {
			t.Errorf("%s:\n%s\nwant\n%s", query, got, want)
		}
	}
}
