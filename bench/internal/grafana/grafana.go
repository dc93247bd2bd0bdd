// Package grafana turns a dashboard into the requests that Grafana would send
// for it.
//
// Grafana divides the time range by the panel's width, rounds that to a ladder
// of steps, and rounds both ends of the range down to the step. It makes
// $__rate_interval one scrape longer than the step, so on a long range the
// left edge of a window falls inside an hour, never on one.
package grafana

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
)

const (
	// scrapeInterval is the data source's default, and also the least step.
	scrapeInterval = 15 * time.Second
	panelPixels    = 1000
	day            = 24 * time.Hour
)

var ladder = []time.Duration{
	15 * time.Second, 20 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 20 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day, 7 * day, 30 * day, 365 * day,
}

// Panel is a dashboard, a row or a panel; they nest.
type Panel struct {
	Title         string  `json:"title"`
	MaxDataPoints int     `json:"maxDataPoints"`
	Panels        []Panel `json:"panels"`
	Targets       []struct {
		Expr    string `json:"expr"`
		Instant bool   `json:"instant"`
	} `json:"targets"`
}

// ReadDashboard reads a dashboard's JSON model.
func ReadDashboard(path string) (Panel, error) {
	var dashboard Panel
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &dashboard)
	}
	return dashboard, err
}

// View is what the user has picked: a time range and the variables' values.
type View struct {
	From, To  time.Time
	Variables map[string]string
}

// Query is one query of a panel, ready to send.
type Query struct {
	Panel, Expr string
	Request     promapi.Request
}

// Queries returns the queries of p and of all panels in it, hidden ones too.
func (p Panel) Queries(view View) ([]Query, error) {
	step := Step(view.To.Sub(view.From), cmp.Or(p.MaxDataPoints, panelPixels))
	var queries []Query
	for _, target := range p.Targets {
		if target.Expr == "" {
			continue
		}
		expr, err := view.fillIn(target.Expr, step)
		if err != nil {
			return nil, fmt.Errorf("panel %q: %w", p.Title, err)
		}
		request := promapi.Range(expr, roundDown(view.From, step), roundDown(view.To, step), step)
		if target.Instant {
			request = promapi.Instant(expr, view.To)
		}
		queries = append(queries, Query{p.Title, expr, request})
	}
	for _, inner := range p.Panels {
		more, err := inner.Queries(view)
		if err != nil {
			return nil, err
		}
		queries = append(queries, more...)
	}
	return queries, nil
}

// Step returns the rung nearest to span divided by points; a tie goes up.
func Step(span time.Duration, points int) time.Duration {
	exact := span / time.Duration(points)
	return slices.MinFunc(ladder, func(a, b time.Duration) int {
		return cmp.Or(cmp.Compare((a-exact).Abs(), (b-exact).Abs()), cmp.Compare(b, a))
	})
}

func (v View) fillIn(expr string, step time.Duration) (filled string, err error) {
	filled = os.Expand(expr, func(name string) string {
		if name == "__rate_interval" {
			return max(step+scrapeInterval, 4*scrapeInterval).String()
		}
		value, known := v.Variables[name]
		if !known {
			err = fmt.Errorf("no value for $%s", name)
		}
		return value
	})
	return filled, err
}

func roundDown(t time.Time, step time.Duration) time.Time {
	return time.UnixMilli(t.UnixMilli() - t.UnixMilli()%step.Milliseconds())
}
