package fleet

import (
	"math"
	"math/rand/v2"
	"strconv"
)

const (
	cpus     = 8
	pageSize = 4096
)

// cpuModes gives each mode's share of the busy time. Idle, the first, gets
// what the others leave.
var cpuModes = []struct {
	name  string
	share float64
}{
	{"idle", 0}, {"user", 0.7}, {"system", 0.22}, {"iowait", 0.05},
	{"softirq", 0.03}, {"irq", 0}, {"nice", 0}, {"steal", 0},
}

// devices gives each network device's typical bytes a second.
var devices = []struct {
	name string
	rate float64
}{{"eth0", 2e6}, {"eth1", 5e4}, {"docker0", 0}, {"tunl0", 0}}

var memoryGauges = []string{
	"MemAvailable", "MemFree", "Cached", "Buffers", "Active",
	"Inactive", "AnonPages", "Mapped", "Slab", "Dirty",
}

var (
	loadMinutes = []float64{1, 5, 15}
	mountpoints = []string{
		"/", "/boot", "/boot/efi", "/home", "/opt", "/run", "/run/lock",
		"/srv", "/tmp", "/usr", "/var", "/var/lib", "/var/log", "/var/spool",
	}
	filesystemFacts = []string{"size_bytes", "files", "readonly", "device_error", "purgeable_bytes", "mount_info"}
)

// counter is a whole number that rises at about rate a second.
type counter struct {
	total int64
	rate  float64
}

// node is the part of a host that a node exporter shows.
type node struct {
	busy       float64
	ticks      []int64
	network    []counter
	load       []float64
	totalPages int64
	pages      []int64
	constants  []float64
}

// register declares the series in the order in which advance gives values.
func (n *node) register(h *Host) {
	n.busy = 0.05 + 0.5*h.rng.Float64()
	for cpu := range cpus {
		for _, mode := range cpuModes {
			h.add("node_cpu_seconds_total", "cpu", strconv.Itoa(cpu), "mode", mode.name)
			n.ticks = append(n.ticks, 0)
		}
	}
	for _, device := range devices {
		for _, direction := range []string{"receive", "transmit"} {
			h.add("node_network_"+direction+"_bytes_total", "device", device.name)
			n.network = append(n.network, counter{rate: device.rate * (0.2 + 2*h.rng.Float64())})
		}
	}
	for _, minutes := range loadMinutes {
		h.add("node_load" + strconv.Itoa(int(minutes)))
		n.load = append(n.load, 0)
	}
	n.totalPages = (16 << 30 << h.rng.IntN(3)) / pageSize
	for i, name := range memoryGauges {
		h.add("node_memory_" + name + "_bytes")
		n.pages = append(n.pages, noisy(h.rng, float64(n.totalPages)/float64(2+i*i)))
	}
	n.registerConstants(h)
	// The host has been up for days, so its counters are long numbers.
	n.advance(nil, h.rng, meanHostUptime.Seconds()*h.rng.Float64())
}

func (n *node) registerConstants(h *Host) {
	h.add("node_memory_MemTotal_bytes")
	n.constants = append(n.constants, float64(n.totalPages*pageSize))
	for _, mountpoint := range mountpoints {
		blocks := float64(1<<16 + h.rng.IntN(1<<26))
		n.constants = append(n.constants, blocks*pageSize, math.Floor(blocks/4), 0, 0, 0, 1)
		for _, fact := range filesystemFacts {
			h.add("node_filesystem_"+fact, "mountpoint", mountpoint, "fstype", "ext4")
		}
	}
}

func (n *node) reset() {
	clear(n.ticks)
	for i := range n.network {
		n.network[i].total = 0
	}
}

func (n *node) advance(dst []float64, rng *rand.Rand, seconds float64) []float64 {
	n.busy = min(max(n.busy+0.02*(rng.Float64()-0.5), 0.02), 0.6)
	n.spendCPU(rng, seconds)
	for _, ticks := range n.ticks {
		dst = append(dst, float64(ticks)/100)
	}
	for i := range n.network {
		c := &n.network[i]
		c.total += noisy(rng, c.rate*seconds)
		dst = append(dst, float64(c.total))
	}
	running := n.busy * cpus * 2 * rng.Float64()
	for i, minutes := range loadMinutes {
		n.load[i] += (running - n.load[i]) * min(1, seconds/60/minutes)
		dst = append(dst, math.Round(n.load[i]*100)/100)
	}
	for i, pages := range n.pages {
		reach := pages/500 + 2
		n.pages[i] = min(max(pages+rng.Int64N(2*reach+1)-reach, 0), n.totalPages)
		dst = append(dst, float64(n.pages[i]*pageSize))
	}
	return append(dst, n.constants...)
}

// spendCPU shares out each CPU's time, so that its modes sum to the time passed.
func (n *node) spendCPU(rng *rand.Rand, seconds float64) {
	for cpu := range cpus {
		ticks := n.ticks[cpu*len(cpuModes):]
		idle := int64(math.Round(seconds * 100))
		for i, mode := range cpuModes {
			if mode.share > 0 {
				spent := noisy(rng, seconds*100*n.busy*mode.share)
				ticks[i] += spent
				idle -= spent
			}
		}
		ticks[0] += max(idle, 0)
	}
}
