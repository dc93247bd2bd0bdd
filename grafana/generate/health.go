package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

// level is the highest value of a gauge in each step. A node of a cluster has one for each of its shards.
func level(legend, metric string) query {
	return query{legend, `sum(max_over_time(` + metric + `{@}[$__rate_interval]))`}
}

func rateBy(label, selector string) query {
	return query{"{{" + label + "}}", `sum by (` + label + `) (rate(` + selector + `[$__rate_interval]))`}
}

func totalRate(legend, selector string) query {
	return query{legend, `sum(rate(` + selector + `[$__rate_interval]))`}
}

// orZero is for counters that appear with their first failure.
func orZero(q query) query { return query{q.legend, q.expr + " or vector(0)"} }

func single(title, unit, expr string) panel {
	return panel{form: number, title: title, unit: unit, queries: []query{{title, expr}}}
}

func (p panel) redFrom(value float64) panel {
	p.alarming = value
	return p
}

var health = board{
	name: "health", title: "Rollcall's health", from: "now-1h", refresh: "30s",
	about: "One server's own metrics, which a Prometheus must scrape from its /metrics.",
	scope: `job="$job", instance="$instance"`,
	variables: []variable{
		labelValues("job", "Job", "rollcall_tsdb_blocks"),
		labelValues("instance", "Server", `rollcall_tsdb_blocks{job="$job"}`).Multi(false),
	},
	rows: []row{
		{"Now", []panel{
			single("Running for", units.Seconds, `time() - process_start_time_seconds{@}`),
			single("Series in memory", units.Short, `sum(rollcall_tsdb_known_series{@})`),
			single("Room for series, used", units.PercentUnit, `max(rollcall_tsdb_series_bytes{@} / rollcall_tsdb_series_limit_bytes{@})`).redFrom(0.8),
			single("Disk", units.BytesIEC, `sum(rollcall_tsdb_raw_bytes{@} + rollcall_tsdb_rollup_bytes{@} + rollcall_tsdb_log_bytes{@})`),
		}},
		{"", []panel{
			single("Damaged files", units.Short, `sum(rollcall_tsdb_damaged_files{@})`).redFrom(1),
			single("Failed jobs in the range", units.Short, `round(sum(increase(rollcall_tsdb_job_failures_total{@}[$__range]))) or vector(0)`).redFrom(1),
			single("Last reload failed", units.BoolYesNo, `1 - rollcall_config_last_reload_successful{@}`).redFrom(1),
		}},
		{"Writes", []panel{
			{form: lines, title: "Samples accepted", unit: units.CountsPerSecond, queries: []query{rateBy("protocol", `rollcall_ingest_samples_total{@}`)}},
			{
				form: lines, title: "Samples not stored", unit: units.CountsPerSecond,
				about: "Refused samples are lost, and the log gives the reason. Duplicates and a standby's copies are dropped by design.",
				queries: []query{
					totalRate("Refused", `rollcall_ingest_refused_total{@}`),
					totalRate("Refused for want of memory", `rollcall_ingest_over_budget_total{@}`),
					totalRate("Duplicates", `rollcall_ingest_duplicates_total{@}`),
					totalRate("From a standby", `rollcall_ingest_standby_samples_total{@}`),
				},
			},
			{
				form: lines, title: "Writes that failed as a whole", unit: units.RequestsPerSecond, about: "Senders retry a 5xx, and most drop a 4xx.",
				queries: []query{
					orZero(totalRate("4xx", `rollcall_ingest_failed_requests_total{@, code=~"4.."}`)),
					orZero(totalRate("5xx", `rollcall_ingest_failed_requests_total{@, code=~"5.."}`)),
				},
			},
		}},
		{"Requests", []panel{
			{form: lines, title: "By path", unit: units.RequestsPerSecond, queries: []query{rateBy("handler", `rollcall_http_request_duration_seconds_count{@}`)}},
			{form: lines, title: "By status", unit: units.RequestsPerSecond, queries: []query{rateBy("code", `rollcall_http_request_duration_seconds_count{@}`)}},
			{
				form: lines, title: "Time to answer, 99th percentile", unit: units.Seconds,
				queries: []query{{"{{handler}}", `histogram_quantile(0.99, sum by (handler, le) (rate(rollcall_http_request_duration_seconds_bucket{@}[$__rate_interval])))`}},
			},
		}},
		{"Memory", []panel{
			{
				form: lines, title: "Memory", unit: units.BytesIEC,
				queries: []query{
					level("Resident", "process_resident_memory_bytes"), {"Budget", `max(max_over_time(rollcall_tsdb_memory_budget_bytes{@}[$__rate_interval]))`},
					level("Series", "rollcall_tsdb_series_bytes"), level("Limit for series", "rollcall_tsdb_series_limit_bytes"),
					level("Unsealed samples", "rollcall_tsdb_head_bytes"),
				},
			},
			{
				form: lines, title: "Series", unit: units.Short,
				queries: []query{level("In memory", "rollcall_tsdb_known_series"), level("With unsealed samples", "rollcall_tsdb_head_series")},
			},
			{
				form: lines, title: "Remembered, to count once", unit: units.Short,
				queries: []query{level("IDs and requests", "rollcall_tsdb_remembered_ids"), level("Counters and targets", "rollcall_tsdb_remembered_inputs")},
			},
		}},
		{"Disk and CPU", []panel{
			{
				form: lines, title: "Disk", unit: units.BytesIEC,
				queries: []query{level("Raw samples", "rollcall_tsdb_raw_bytes"), level("Rollups and indexes", "rollcall_tsdb_rollup_bytes"), level("Log", "rollcall_tsdb_log_bytes")},
			},
			{
				form: lines, title: "CPU and background work", unit: units.PercentUnit, about: "CPU is a share of one core, and the other line a share of the time.",
				queries: []query{totalRate("CPU", `process_cpu_seconds_total{@}`), totalRate("Sealing and compaction", `rollcall_tsdb_job_duration_seconds_sum{@}`)},
			},
			{form: lines, title: "Files", unit: units.Short, queries: []query{level("Open files", "process_open_fds"), level("Blocks", "rollcall_tsdb_blocks")}},
		}},
	},
}
