// Command bench builds Rollcall, Prometheus and VictoriaMetrics, runs the same
// workloads on each, and prints a Markdown table of figures, ratios and targets.
//
//	go run -C bench ./cmd/bench
//	go run -C bench ./cmd/bench -scale 0.1 -workloads live -systems rollcall -queries mode -keep
//
// It fails if an answer of Rollcall's differs from Prometheus's, but not for a
// missed target. Progress goes to standard error. Relative paths start in bench/.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
	"github.com/rollcall-tsdb/rollcall/bench/internal/workload"
)

// Rollcall goes first, so that the live data is still recent when it gets it.
var allSystems = []server.System{server.Rollcall, server.Prometheus, server.VictoriaMetrics}

func main() {
	log.SetFlags(log.Ltime)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	o := workload.Options{Systems: allSystems, Queries: regexp.MustCompile("")}
	workloads := workload.All
	flag.Uint64Var(&o.Seed, "seed", 1, "seed of the generated data")
	flag.IntVar(&o.Visitors, "visitors", 500_000, "the possible visitors of the uniques workload, before scaling")
	flag.Float64Var(&o.Scale, "scale", 1, "multiplies the number of hosts, visitors and events")
	subsetFlag(&workloads, "workloads", func(w workload.Workload) string { return w.Name })
	subsetFlag(&o.Systems, "systems", func(s server.System) string { return string(s) })
	flag.Func("queries", "time only the queries whose names in the table match this `regexp`, in any case", func(expr string) (err error) {
		o.Queries, err = regexp.Compile("(?i)" + expr)
		return err
	})
	flag.IntVar(&o.Runs, "runs", 5, "least number of timed runs of a query")
	flag.BoolVar(&o.CPU, "cpu", false, "time requests by the server's CPU time instead of the clock")
	flag.BoolVar(&o.Keep, "keep", false, "leave each loaded Rollcall running, and print its address and process ID")
	pathFlag(&o.Dir, "dir", "`folder` for the servers' data, on a real disk (default the temporary directory)")
	pathFlag(&o.EvenRecording, "recording", "`file` from cmd/record for the size-even workload")
	prebuilt := make([]string, len(allSystems))
	for i, system := range allSystems {
		pathFlag(&prebuilt[i], string(system), "use this `binary` instead of building one")
	}
	flag.Parse()
	if flag.NArg() > 0 || o.Scale <= 0 || o.Visitors < 1 || o.Runs < 1 {
		return errors.New("bench takes only flags, and -scale and -runs must be positive")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	checkout, err := server.FindCheckout(ctx)
	if err != nil {
		return err
	}
	o.DataFile = checkout.DataFile
	o.Binaries = map[server.System]string{}
	for _, system := range o.Systems {
		if o.Binaries[system] = prebuilt[slices.Index(allSystems, system)]; o.Binaries[system] != "" {
			continue
		}
		log.Printf("building %s", system)
		if o.Binaries[system], err = checkout.Build(ctx, system); err != nil {
			return err
		}
	}
	return runAll(ctx, workloads, o)
}

// runAll goes on after a failure, so that a long run keeps its other figures.
func runAll(ctx context.Context, workloads []workload.Workload, o workload.Options) error {
	var (
		sections           []*report.Section
		failures           []error
		checked, different int
	)
	for _, w := range workloads {
		result, err := w.Run(ctx, o)
		switch {
		case errors.Is(err, workload.ErrSkipped):
			log.Printf("%s: %v", w.Name, err)
		case err != nil:
			failures = append(failures, fmt.Errorf("%s: %w", w.Name, err))
		default:
			sections = append(sections, &result.Section)
			checked, different = checked+result.Checked, different+len(result.Mismatches)
			for _, mismatch := range result.Mismatches {
				failures = append(failures, fmt.Errorf("%s: wrong answer: %w", w.Name, mismatch))
			}
		}
		if ctx.Err() != nil {
			break
		}
	}
	fmt.Print(report.Markdown(sections))
	fmt.Printf("\nSeed %d, scale %g, %d cores. Answers checked: %d, wrong: %d.\n", o.Seed, o.Scale, runtime.NumCPU(), checked, different)
	if !slices.Contains(o.Systems, server.Prometheus) {
		fmt.Println("Prometheus did not run, so the timed queries' answers were not checked.")
	}
	return errors.Join(failures...)
}

// subsetFlag defines a flag that narrows *items to those in a list of names.
func subsetFlag[Item workload.Workload | server.System](items *[]Item, flagName string, name func(Item) string) {
	all := *items
	var known []string
	for _, item := range all {
		known = append(known, name(item))
	}
	flag.Func(flagName, "comma-separated `list` (default "+strings.Join(known, ",")+")", func(list string) error {
		chosen := strings.Split(list, ",")
		for _, choice := range chosen {
			if !slices.Contains(known, choice) {
				return fmt.Errorf("%q is not one of %s", choice, strings.Join(known, ", "))
			}
		}
		*items = slices.DeleteFunc(slices.Clone(all), func(item Item) bool { return !slices.Contains(chosen, name(item)) })
		return nil
	})
}

// pathFlag defines a flag for a path that must exist. It is made absolute,
// because each server runs in a folder of its own.
func pathFlag(path *string, name, usage string) {
	flag.Func(name, usage, func(value string) (err error) {
		if *path, err = filepath.Abs(value); err == nil {
			_, err = os.Stat(*path)
		}
		return err
	})
}
