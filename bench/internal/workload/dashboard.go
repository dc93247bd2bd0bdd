package workload

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/fleet"
	"github.com/rollcall-tsdb/rollcall/bench/internal/grafana"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

const dashboardTarget = 2

// dashboard is every query of Node Exporter Full, for one of some hosts that mimic a recorded one.
func dashboard(o Options) (plan, error) {
	board, errBoard := grafana.ReadDashboard(o.DataFile("node-exporter-full.json"))
	recording, errRecording := series.ReadFile(o.DataFile(hostRecording))
	if err := cmp.Or(errBoard, errRecording); err != nil {
		return plan{}, err
	}
	hour, month := recentScrapes(o, 50, time.Hour), newScrapes(o, 2, lastMidnight(), 30*day, time.Minute)
	hour.models = nodeExporter(recording)
	month.models = hour.models

	part := func(name string, f scrapes, batch int) (plan, error) {
		p := plan{together: name, load: f.remoteWrite(batch), compact: f.end.Sub(f.start) > day, verify: f.checkComplete}
		panels, err := board.Queries(grafana.View{
			From: f.start, To: f.end,
			Variables: map[string]string{"job": f.models[0].Labels["job"], "node": fleet.Instance(f.hosts / 2)},
		})
		for i, panel := range panels {
			q := query{name: fmt.Sprintf("%s, query %d: %s", name, i+1, panel.Panel), request: panel.Request}
			// Where the dashboard subtracts computed values, they are percentages at most.
			if strings.Contains(panel.Expr, " - ") {
				q.near = promapi.Rounding(100)
			}
			p.queries = append(p.queries, q)
		}
		return p, err
	}
	short, errShort := part("1 hour", hour, 40)
	long, errLong := part("30 days", month, 20)
	return plan{
		title: fmt.Sprintf("**Node Exporter Full**: %d queries; an hour at 15 s (%v), and 30 days at 1 m (%v)", len(short.queries), hour, month),
		parts: []plan{short, long},
	}, cmp.Or(errShort, errLong)
}

// nodeExporter returns the series of the recording's node exporter, during its longest run.
func nodeExporter(recording series.Set) series.Set {
	var longest series.Series
	for _, s := range recording {
		if s.Labels[series.NameLabel] == "node_uname_info" && len(s.Times) > len(longest.Times) {
			longest = s
		}
	}
	first, last := series.Set{longest}.Span()
	var run series.Set
	for _, s := range recording {
		lo, _ := slices.BinarySearch(s.Times, first)
		hi, _ := slices.BinarySearch(s.Times, last+1)
		if s.Labels["instance"] == longest.Labels["instance"] && lo < hi {
			run = append(run, series.Series{Labels: s.Labels, Times: s.Times[lo:hi], Values: s.Values[lo:hi]})
		}
	}
	return run
}

// sumUp adds rows for the total time of a plan's queries, and for the one with the worst ratio.
func (r *Result) sumUp(p plan, outcomes map[server.System]map[string]outcome) error {
	for system, own := range outcomes {
		var total time.Duration
		withData := 0
		for _, o := range own {
			if total += o.took; !o.answer.Empty() {
				withData++
			}
		}
		// Not all can have data: the recorded host lacks sensors, systemd and much else.
		if len(own) == len(p.queries) && 2*withData <= len(own) {
			return errors.New("most answers are empty on " + string(system))
		}
		r.Set(report.Measure{Name: p.together + ": all queries in turn", Unit: "ms", Target: dashboardTarget}, system, milliseconds(total))
	}

	ratios := map[string]float64{}
	for system, theirs := range outcomes {
		for name, ours := range outcomes[server.Rollcall] {
			ratio := float64(theirs[name].took) / float64(ours.took)
			if system != server.Rollcall {
				ratios[name] = min(ratio, cmp.Or(ratios[name], ratio))
			}
		}
	}
	if len(ratios) == 0 {
		return nil
	}
	ranked := slices.DeleteFunc(slices.Clone(p.queries), func(q query) bool { return ratios[q.name] == 0 })
	slices.SortFunc(ranked, func(a, b query) int { return cmp.Compare(ratios[a.name], ratios[b.name]) })
	for system, own := range outcomes {
		r.Set(report.Measure{Name: ranked[0].name + " (the worst ratio)", Unit: "ms", Target: dashboardTarget}, system, milliseconds(own[ranked[0].name].took))
	}
	misses := slices.DeleteFunc(ranked, func(q query) bool { return ratios[q.name] >= dashboardTarget })
	r.Set(report.Measure{Name: fmt.Sprintf("%s: queries under %dx", p.together, dashboardTarget)}, server.Rollcall, float64(len(misses)))
	for _, q := range misses[:min(len(misses), 10)] {
		ours := outcomes[server.Rollcall][q.name]
		log.Printf("%.2fx in %v, %d series: %s: %v", ratios[q.name], ours.took, len(ours.answer.Series), q.name, q.request)
	}
	return nil
}
