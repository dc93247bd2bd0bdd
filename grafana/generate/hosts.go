package main

import "github.com/grafana/grafana-foundation-sdk/go/units"

func byHost(expr string) []query { return []query{{"{{instance}}", expr}} }

// These leave out what is virtual, or would count twice.
const (
	realFilesystems = `fstype!~"tmpfs|ramfs|overlay|squashfs"`
	realDisks       = `device!~"dm-.*|md.*"`
	realInterfaces  = `device!~"lo|veth.*|docker.*|br-.*"`
)

// Every graph summarises the whole of each step, with a function that rollups answer. So no peak
// falls between two points, and none of them needs raw samples. $__rate_interval serves
// gauges too, since $__interval may be shorter than the time between scrapes.
var hosts = board{
	name: "hosts", title: "Hosts over the long range", from: "now-30d", refresh: "5m",
	about: "node_exporter's main metrics, from queries that rollups answer. It still works after raw samples have expired.",
	scope: `job="$job", instance=~"$instance"`,
	variables: []variable{
		labelValues("job", "Job", "node_uname_info"),
		labelValues("instance", "Hosts", `node_uname_info{job="$job"}`).Multi(true).IncludeAll(true).AllValue(".+").Current(option("All", "$__all")),
	},
	rows: []row{
		{"Over the whole range", []panel{
			{
				form: bars, title: "Mean CPU", unit: units.PercentUnit, alarming: 0.8,
				queries: byHost(`sum by (instance) (rate(node_cpu_seconds_total{@, mode!="idle"}[$__range])) / sum by (instance) (rate(node_cpu_seconds_total{@}[$__range]))`),
			},
			{form: bars, title: "Peak memory", unit: units.PercentUnit, alarming: 0.9, queries: byHost(peakMemory("$__range"))},
			{form: bars, title: "Peak of the fullest file system", unit: units.PercentUnit, alarming: 0.9, queries: byHost(peakDisk("$__range"))},
			{form: bars, title: "Restarts", unit: units.Short, queries: byHost(`resets(node_cpu_seconds_total{@, cpu="0", mode="user"}[$__range])`)},
		}},
		{"CPU and memory", []panel{
			{
				form: lines, title: "CPU in use", unit: units.PercentUnit, about: "All modes but idle, as a share of all cores.",
				queries: byHost(`1 - avg by (instance) (rate(node_cpu_seconds_total{@, mode="idle"}[$__rate_interval]))`),
			},
			{form: lines, title: "Peak memory", unit: units.PercentUnit, queries: byHost(peakMemory("$__rate_interval"))},
		}},
		{"", []panel{
			{form: lines, title: "Peak load", unit: units.Short, queries: byHost(`max_over_time(node_load1{@}[$__rate_interval])`)},
			{form: lines, title: "Failed scrapes", unit: units.PercentUnit, queries: byHost(`1 - avg_over_time(up{@}[$__rate_interval])`)},
		}},
		{"Disks", []panel{
			{form: lines, title: "Fullest file system", unit: units.PercentUnit, queries: byHost(peakDisk("$__rate_interval"))},
			{
				form: lines, title: "Busiest disk", unit: units.PercentUnit, about: "The share of the time in which it had work.",
				queries: byHost(`max by (instance) (rate(node_disk_io_time_seconds_total{@}[$__rate_interval]))`),
			},
		}},
		{"", []panel{
			throughput("Read", `node_disk_read_bytes_total{@, `+realDisks+`}`),
			throughput("Written", `node_disk_written_bytes_total{@, `+realDisks+`}`),
		}},
		{"Network", []panel{
			throughput("Received", `node_network_receive_bytes_total{@, `+realInterfaces+`}`),
			throughput("Sent", `node_network_transmit_bytes_total{@, `+realInterfaces+`}`),
		}},
	},
}

func peakUse(available, size, window string) string {
	return "1 - min by (instance) (min_over_time(" + available + "[" + window + "]) / max_over_time(" + size + "[" + window + "]))"
}

func peakMemory(window string) string {
	return peakUse(`node_memory_MemAvailable_bytes{@}`, `node_memory_MemTotal_bytes{@}`, window)
}

func peakDisk(window string) string {
	return peakUse(`node_filesystem_avail_bytes{@, `+realFilesystems+`}`, `node_filesystem_size_bytes{@, `+realFilesystems+`}`, window)
}

func throughput(title, selector string) panel {
	return panel{form: lines, title: title, unit: units.BytesPerSecondIEC, queries: byHost(`sum by (instance) (rate(` + selector + `[$__rate_interval]))`)}
}
