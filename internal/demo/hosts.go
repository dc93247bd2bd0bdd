package demo

import (
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/value"
)

const (
	kib, mib, gib = 1 << 10, 1 << 20, 1 << 30

	cores = 2
	// downtime is how long a restart takes.
	downtime = 3 * minute
)

// A role says what a host uses at a traffic of 1: shares of its CPU and memory, and bytes a second.
type role struct {
	memoryBytes, diskBytes         float64
	cpuShare, memoryShare          float64
	netIn, netOut, diskIn, diskOut float64
	isDatabase, worksAtNight       bool
}

var (
	web      = role{memoryBytes: 4 * gib, diskBytes: 40 * gib, cpuShare: 0.42, memoryShare: 0.4, netIn: 700 * kib, netOut: 4 * mib, diskIn: 60 * kib, diskOut: 300 * kib}
	cache    = role{memoryBytes: 8 * gib, diskBytes: 20 * gib, cpuShare: 0.14, memoryShare: 0.72, netIn: 400 * kib, netOut: 1.5 * mib, diskIn: 4 * kib, diskOut: 40 * kib}
	database = role{memoryBytes: 16 * gib, diskBytes: 200 * gib, cpuShare: 0.3, memoryShare: 0.6, netIn: 300 * kib, netOut: 900 * kib, diskIn: 5 * mib, diskOut: 3 * mib, isDatabase: true}
	batch    = role{memoryBytes: 8 * gib, diskBytes: 100 * gib, cpuShare: 0.7, memoryShare: 0.25, netIn: 6 * mib, netOut: 200 * kib, diskIn: 2 * mib, diskOut: 8 * mib, worksAtNight: true}
)

type hostSpec struct {
	name string
	role
	leaks bool
}

var fleet = []hostSpec{
	{"web-1", web, false}, {"web-2", web, true}, {"web-3", web, false},
	{"cache-1", cache, false}, {"db-1", database, false}, {"batch-1", batch, false},
}

// readings are a host's numbers. Its counters count whole units, as the kernel's do.
type readings struct {
	cpu                                  [cores][len(cpuModes)]float64 // hundredths of a second
	received, sent, read, written        float64
	diskBusy                             float64 // milliseconds
	load, memoryAvailable, diskAvailable float64
}

var cpuModes = [...]string{"user", "system", "iowait", "idle"}

// A host is a machine as of one tick.
type host struct {
	hostSpec
	readings
	seed     uint64
	restarts []int64 // times of the story
	bootedAt int64   // in the future while it is down

	// Each series but the last, which is up, has a reader.
	series  []*series
	readers []func() float64
}

// newHost runs a host from its last restart, which set its counters to zero, up to now.
func newHost(number int, spec hostSpec, now int64) *host {
	h := &host{hostSpec: spec, seed: uint64(number+1) << 32, restarts: []int64{patchAt + int64(number)*10*minute}}
	if spec.leaks {
		h.restarts = append(h.restarts, crashAt)
	}
	h.expose()
	for t := h.lastRestart(now); t <= now; t += tick {
		h.advance(momentAt(t))
	}
	return h
}

func (h *host) lastRestart(t int64) (last int64) {
	for _, at := range h.restarts {
		last = max(last, t-since(t, at, cycle))
	}
	return last
}

func (h *host) advance(m moment) {
	if slices.Contains(h.restarts, m.inCycle) {
		h.readings, h.bootedAt = readings{}, m.t+downtime
	}
	if m.t < h.bootedAt {
		return
	}
	work := h.work(m)
	busy, waiting := min(0.02+h.cpuShare*work, 0.9), 0.002+(h.diskIn+h.diskOut)*work/(200*mib)
	diskBusy := 5 * waiting
	if h.isDatabase && m.outage {
		waiting = 0.7 + 0.1*drift(h.seed+1, m.t, 5*minute)
		diskBusy = 0.99
	}
	for core := range cores {
		used := busy * (1 + 0.06*noise(h.seed+2+uint64(core), m.t))
		h.spend(core, 0.78*used, 0.22*used, min(waiting, 1-used))
	}
	const seconds = tick / 1000
	h.received += math.Round(seconds * (2*kib + h.netIn*work))
	h.sent += math.Round(seconds * (3*kib + h.netOut*work))
	h.read += pages(seconds * h.diskIn * work)
	h.written += pages(seconds * (8*kib + h.diskOut*work))
	h.diskBusy += math.Round(tick * diskBusy)
	h.load = math.Round(100*cores*(busy+4*waiting)) / 100
	h.memoryAvailable = pages(h.memoryBytes * (1 - h.memoryUsed(m)))
	h.diskAvailable = pages(h.diskBytes * (1 - h.diskUsed(m)))
}

// work is the traffic that reaches the host.
func (h *host) work(m moment) float64 {
	work := m.traffic
	if h.worksAtNight {
		work = 0.03
		if since(m.t, hour, day) < 2*hour+int64(hour/2*noise(h.seed, m.t/day)) {
			work = 1
		}
	}
	return work * (1 + 0.1*drift(h.seed+10, m.t, 7*minute) + 0.05*noise(h.seed+11, m.t))
}

// spend divides a core's tick among the modes, given the shares of all but idle.
func (h *host) spend(core int, shares ...float64) {
	const hundredths = tick / 10
	left := float64(hundredths)
	for mode, share := range shares {
		spent := math.Floor(share * hundredths)
		h.cpu[core][mode] += spent
		left -= spent
	}
	h.cpu[core][len(shares)] += left
}

func (h *host) memoryUsed(m moment) float64 {
	warm := min(1, 0.4+float64(m.t-h.bootedAt)/(6*hour))
	used := h.memoryShare * warm * (0.88 + 0.12*m.traffic + 0.03*drift(h.seed+20, m.t, 5*hour))
	if h.leaks {
		used += (0.99 - used) * m.progress(leakAt, crashAt)
	}
	return used
}

// diskUsed grows with the logs, which are cleared each week.
func (h *host) diskUsed(m moment) float64 {
	used := 0.4 + 0.15*noise(h.seed+21, 0) + 0.08*float64(since(m.t, 2*hour, 7*day))/(7*day)
	switch {
	case !h.isDatabase:
		return used
	case m.outage:
		return 1
	}
	return used + (1-used)*m.progress(floodAt, outageAt)
}

func pages(bytes float64) float64 { return math.Floor(bytes/(4*kib)) * 4 * kib }

// scrape adds what Prometheus would store: of a host that is down, stale markers and then only up.
func (h *host) scrape(m moment) {
	up := 0.0
	switch {
	case m.t >= h.bootedAt:
		up = 1
		for i, read := range h.readers {
			h.series[i].add(m.t, read())
		}
	case m.t == h.bootedAt-downtime:
		for i := range h.readers {
			h.series[i].add(m.t, math.Float64frombits(value.StaleNaN))
		}
	}
	h.series[len(h.readers)].add(m.t, up)
}

// A hostMetric has one series for each host.
type hostMetric struct {
	name   string
	kind   model.MetricType
	help   string
	labels []string
	read   func(*host) float64
}

const (
	cpuMetric, unameMetric = "node_cpu_seconds_total", "node_uname_info"
	counter, gauge         = model.MetricTypeCounter, model.MetricTypeGauge
)

var (
	ofNetwork    = []string{"device", "eth0"}
	ofDisk       = []string{"device", "sda"}
	ofFilesystem = []string{"device", "/dev/sda1", "fstype", "ext4", "mountpoint", "/"}

	hostMetrics = []hostMetric{
		{"node_boot_time_seconds", gauge, "Unix time of the last start.", nil, func(h *host) float64 { return float64(h.bootedAt/1000 - tick/1000) }},
		{"node_load1", gauge, "Load average over a minute.", nil, func(h *host) float64 { return h.load }},
		{"node_memory_MemTotal_bytes", gauge, "All memory.", nil, func(h *host) float64 { return h.memoryBytes }},
		{"node_memory_MemAvailable_bytes", gauge, "Memory that programs could still get.", nil, func(h *host) float64 { return h.memoryAvailable }},
		{"node_filesystem_size_bytes", gauge, "Size of the file system.", ofFilesystem, func(h *host) float64 { return h.diskBytes }},
		{"node_filesystem_avail_bytes", gauge, "Free space in the file system.", ofFilesystem, func(h *host) float64 { return h.diskAvailable }},
		{"node_disk_read_bytes_total", counter, "Bytes read from the disk.", ofDisk, func(h *host) float64 { return h.read }},
		{"node_disk_written_bytes_total", counter, "Bytes written to the disk.", ofDisk, func(h *host) float64 { return h.written }},
		{"node_disk_io_time_seconds_total", counter, "Time in which the disk was busy.", ofDisk, func(h *host) float64 { return h.diskBusy / 1000 }},
		{"node_network_receive_bytes_total", counter, "Bytes received.", ofNetwork, func(h *host) float64 { return h.received }},
		{"node_network_transmit_bytes_total", counter, "Bytes sent.", ofNetwork, func(h *host) float64 { return h.sent }},
	}
)

// expose makes the host's series.
func (h *host) expose() {
	add := func(metric string, labels ...string) {
		h.series = append(h.series, generated(metric, append([]string{"job", "node", "instance", h.name + ":9100"}, labels...)...))
	}
	for _, m := range hostMetrics {
		add(m.name, m.labels...)
		h.readers = append(h.readers, func() float64 { return m.read(h) })
	}
	for core := range cores {
		for mode, name := range cpuModes {
			add(cpuMetric, "cpu", strconv.Itoa(core), "mode", name)
			h.readers = append(h.readers, func() float64 { return h.cpu[core][mode] / 100 })
		}
	}
	add(unameMetric, "nodename", h.name, "sysname", "Linux", "machine", "x86_64")
	h.readers = append(h.readers, func() float64 { return 1 })
	add("up")
}

func describeHosts(w *writer) {
	for _, m := range hostMetrics {
		w.describe(m.name, m.kind, m.help)
	}
	w.describe(cpuMetric, counter, "Time that each core has spent in each mode.")
	w.describe(unameMetric, gauge, "Always 1, with the host's names as labels.")
}
