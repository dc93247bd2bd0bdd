// Package workload defines the benchmarks and runs them.
//
// A workload is planned once, which fixes its data and its queries, and the
// plan is then tried on each system in turn, each in a fresh folder and with
// the machine to itself. A trial has the same steps everywhere:
//
//  1. Load the data through the network.
//  2. Let the server flush and merge until it is idle. The CPU time from the
//     first write until then is the cost of ingestion, and the peak resident
//     size until then is its memory.
//  3. Time each query, as the median of several runs after one to warm up.
//  4. Take what else the workload measures, such as the size on disk.
//
// Rollcall's answers are then compared with Prometheus's. Speed that comes
// with a different answer is a failure, not a figure.
package workload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math"
	"os"
	"regexp"
	"slices"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// Options says what to run, and on what.
type Options struct {
	Seed uint64
	// Visitors is how many the uniques workload draws from, at scale 1.
	Visitors int
	// Scale multiplies the number of hosts, visitors and events. Time spans and
	// recordings stay as they are.
	Scale    float64
	Systems  []server.System
	Binaries map[server.System]string
	// Queries selects the timed queries by their names in the table.
	Queries *regexp.Regexp
	// Runs is the least number of timed runs of a query.
	Runs int
	// CPU times requests by the server's CPU time, which a busy machine disturbs less than the clock.
	CPU bool
	// Dir holds the servers' folders; empty means the temporary directory.
	Dir string
	// Keep leaves each loaded Rollcall running.
	Keep bool
	// DataFile finds a file of real data, which may be missing.
	DataFile func(name string) string
	// EvenRecording is the input of the size-even workload.
	EvenRecording string
}

func (o Options) scaled(n int) int { return max(1, int(math.Round(float64(n)*o.Scale))) }

// plan is a workload with its data and queries fixed.
type plan struct {
	title string
	// These are the configuration files, where a system needs one.
	rollcallConfig, prometheusConfig string
	// only, if set, lists the systems that can take the load.
	only []server.System
	// parts, if set, are tried in the plan's place, and share its title.
	parts []plan
	// compact asks for the long-term form of the data before it is measured.
	compact bool
	load    loader
	// CPU nanoseconds and bytes of memory and disk are reported as these.
	cpu, memory, disk cost
	queries           []query
	// together, if set, names the few rows that sum up the queries, in place of one each.
	together string
	// verify, if set, runs after the queries.
	verify func(ctx context.Context, t *trial) error
}

// A loader sends a plan's data.
type loader func(ctx context.Context, s *server.Server) error

// cost is a row that shows a total divided by per. The zero value is no row.
type cost struct {
	report.Measure
	per int
}

func costPer(name, unit string, per int, target float64) cost {
	return cost{report.Measure{Name: name, Unit: unit, Target: target}, per}
}

// ErrSkipped marks a workload whose input is missing.
var ErrSkipped = errors.New("skipped")

// Workload is one benchmark.
type Workload struct {
	Name string
	plan func(Options) (plan, error)
}

// All lists the workloads in the order of the table.
var All = []Workload{
	{"live", live}, {"put", putLines}, {"formats", formats}, {"history", history},
	{"uniques", uniques}, {"size", hostSize}, {"size-even", evenSize},
	{"churn", churn}, {"disorder", disorder}, {"histograms", histograms}, {"labels", longLabels},
	{"dashboard", dashboard}, {"queries", queries}, {"transfer", transfer}, {"tenfold", tenfold}, {"cluster", cluster},
}

// Result is the outcome of a workload on all systems.
type Result struct {
	report.Section
	// Checked counts the answers that were compared with a reference,
	// and Mismatches describes those that differed.
	Checked    int
	Mismatches []error
}

func (r *Result) check(name string, mismatch error) {
	r.Checked++
	if mismatch != nil {
		r.Mismatches = append(r.Mismatches, fmt.Errorf("%s: %w", name, mismatch))
	}
}

// Run tries the workload on each system and compares the answers.
func (w Workload) Run(ctx context.Context, o Options) (*Result, error) {
	p, err := w.plan(o)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: %w", ErrSkipped, err)
	}
	if err != nil {
		return nil, err
	}
	result := &Result{Section: report.Section{Title: p.title}}
	if p.parts == nil {
		p.parts = []plan{p}
	}
	for _, part := range p.parts {
		if err := w.compare(ctx, o, part, result); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (w Workload) compare(ctx context.Context, o Options, p plan, result *Result) error {
	outcomes := map[server.System]map[string]outcome{}
	for _, system := range o.Systems {
		if p.only != nil && !slices.Contains(p.only, system) {
			continue
		}
		outcomes[system] = map[string]outcome{}
		t := &trial{options: o, plan: p, result: result, outcomes: outcomes[system]}
		if err := w.try(ctx, t, system); err != nil {
			return fmt.Errorf("on %s: %w", system, err)
		}
	}
	for _, q := range p.queries {
		got, asked := outcomes[server.Rollcall][q.name]
		if want, known := outcomes[server.Prometheus][q.name]; asked && known {
			result.check(q.name, promapi.Diff(got.answer, want.answer, q.tolerance()))
		}
	}
	if p.together != "" {
		return result.sumUp(p, outcomes)
	}
	return nil
}

// try gives a trial its server, and clears up afterwards.
func (w Workload) try(ctx context.Context, t *trial, system server.System) error {
	dir, err := os.MkdirTemp(t.options.Dir, fmt.Sprintf("bench-%s-%s-", w.Name, system))
	if err != nil {
		return err
	}
	if t.server, err = server.New(system, t.options.Binaries[system], dir); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	t.server.Detach = t.options.Keep && system == server.Rollcall
	log.Printf("%s: %s at %s", w.Name, system, t.server.URL())
	if err = t.run(ctx); err != nil {
		err = fmt.Errorf("%w\nits log ends:\n%s", err, t.server.LogTail())
	} else if t.server.Detach {
		log.Printf("%s: %s keeps running at %s as process %d, in %s", w.Name, system, t.server.URL(), t.server.PID(), dir)
		return nil
	}
	t.server.Kill()
	return errors.Join(err, os.RemoveAll(dir))
}
