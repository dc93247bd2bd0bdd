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
	"strconv"
	"strings"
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

// Dashboard is the outermost panel, which has the settings.
type Dashboard struct {
	Panel
	Time struct {
		From string `json:"from"`
	} `json:"time"`
	Templating struct {
		List []variable `json:"list"`
	} `json:"templating"`
}

// Panel is a row or a panel; they nest.
type Panel struct {
	Title string `json:"title"`
	// MinStep is a duration such as 1h or 1d, or empty.
	MinStep       string  `json:"interval"`
	MaxDataPoints int     `json:"maxDataPoints"`
	Panels        []Panel `json:"panels"`
	Targets       []struct {
		Expr    string `json:"expr"`
		Instant bool   `json:"instant"`
		Legend  string `json:"legendFormat"`
	} `json:"targets"`
}

// ReadDashboard reads a dashboard's JSON model.
func ReadDashboard(path string) (Dashboard, error) {
	var dashboard Dashboard
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &dashboard)
	}
	return dashboard, err
}

// Span returns the length of the range that the dashboard opens with.
func (d Dashboard) Span() (time.Duration, error) {
	return parseDuration(strings.TrimPrefix(d.Time.From, "now-"))
}

func parseDuration(text string) (time.Duration, error) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		n, err := strconv.Atoi(days)
		return time.Duration(n) * day, err
	}
	return time.ParseDuration(text)
}

// View is what the user has picked: a time range and the variables' values.
type View struct {
	From, To  time.Time
	Variables map[string]string
	// Offset is that of the user's time zone, east of UTC.
	Offset time.Duration
}

// Query is one query of a panel, ready to send.
type Query struct {
	Panel, Expr, Legend string
	Request             promapi.Request
}

// Queries returns the queries of p and of all panels in it, hidden ones too.
func (p Panel) Queries(view View) ([]Query, error) {
	minStep, err := parseDuration(cmp.Or(p.MinStep, "0"))
	if err != nil {
		return nil, fmt.Errorf("panel %q: %w", p.Title, err)
	}
	step := max(minStep, Step(view.To.Sub(view.From), cmp.Or(p.MaxDataPoints, panelPixels)))
	var queries []Query
	for _, target := range p.Targets {
		if target.Expr == "" {
			continue
		}
		expr, err := view.fillIn(target.Expr, step)
		legend, legendErr := view.fillIn(target.Legend, step)
		if err := cmp.Or(err, legendErr); err != nil {
			return nil, fmt.Errorf("panel %q: %w", p.Title, err)
		}
		request := promapi.Range(expr, view.roundDown(view.From, step), view.roundDown(view.To, step), step)
		if target.Instant {
			request = promapi.Instant(expr, view.To)
		}
		queries = append(queries, Query{p.Title, expr, legend, request})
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
		switch name {
		case "__rate_interval":
			return max(step+scrapeInterval, 4*scrapeInterval).String()
		case "__range":
			return fmt.Sprintf("%.0fs", v.To.Sub(v.From).Seconds())
		}
		value, known := v.Variables[strings.TrimSuffix(name, ":raw")]
		if !known {
			err = fmt.Errorf("no value for $%s", name)
		}
		return value
	})
	return filled, err
}

func (v View) roundDown(t time.Time, step time.Duration) time.Time {
	return time.UnixMilli(t.UnixMilli() - t.Add(v.Offset).UnixMilli()%step.Milliseconds())
}
