// Package report turns measurements into a Markdown table.
//
// Absolute figures move from machine to machine, so a target is a ratio within
// one run: the better peer's figure over Rollcall's. Less is better for every
// figure, so a ratio above one is a lead.
package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// Measure is one row of the table.
type Measure struct {
	Name, Unit string
	// Target is the ratio to reach. A row without one is only for information.
	Target float64
	// Against names the one peer that counts, if not the better of the two.
	Against server.System
	// AgainstRow names a row of the section whose figure for Rollcall takes the peers' place.
	AgainstRow string
}

type row struct {
	Measure
	figures map[server.System]float64
}

// Section holds the rows of one workload, in the order they were first set.
type Section struct {
	Title string
	rows  []row
}

// Set records a system's figure.
func (s *Section) Set(m Measure, system server.System, figure float64) {
	i := slices.IndexFunc(s.rows, func(r row) bool { return r.Measure == m })
	if i < 0 {
		i = len(s.rows)
		s.rows = append(s.rows, row{m, map[server.System]float64{}})
	}
	s.rows[i].figures[system] = figure
}

// Markdown renders the sections as one table.
func Markdown(sections []*Section) string {
	var table strings.Builder
	table.WriteString("| Work | Rollcall | Prometheus | VictoriaMetrics | Ratio | Target | Result |\n")
	table.WriteString("|---|--:|--:|--:|--:|--:|---|\n")
	for _, section := range sections {
		fmt.Fprintf(&table, "| %s | | | | | | |\n", section.Title)
		for _, r := range section.rows {
			cells := []string{r.Name, r.figure(server.Rollcall), r.figure(server.Prometheus), r.figure(server.VictoriaMetrics)}
			fmt.Fprintf(&table, "| %s |\n", strings.Join(append(cells, r.verdict(section.rival(r))...), " | "))
		}
	}
	return table.String()
}

func (r row) figure(system server.System) string {
	figure, measured := r.figures[system]
	if !measured {
		return "-"
	}
	return strings.TrimSpace(Number(figure) + " " + r.Unit)
}

// rival returns the figure that Rollcall's is compared with, or +Inf if it was not measured.
func (s *Section) rival(r row) float64 {
	best := math.Inf(1)
	for _, other := range s.rows {
		if figure, measured := other.figures[server.Rollcall]; measured && other.Name == r.AgainstRow {
			return figure
		}
	}
	for system, figure := range r.figures {
		if system != server.Rollcall && (r.Against == "" || r.Against == system) {
			best = min(best, figure)
		}
	}
	return best
}

// verdict returns the cells for the ratio, the target and the result.
func (r row) verdict(best float64) []string {
	if r.Target == 0 {
		return []string{"", "", ""}
	}
	target := fmt.Sprintf("%gx", r.Target)
	if r.Against != "" {
		target += " " + string(r.Against)
	}
	own := r.figures[server.Rollcall]
	if own == 0 || math.IsInf(best, 1) {
		return []string{"-", target, "-"}
	}
	result := "missed"
	if best/own >= r.Target {
		result = "met"
	}
	// Rounded down, so that a near miss does not print as the target.
	return []string{Number(math.Floor(best/own*100)/100) + "x", target, result}
}

// Number formats x, which must not be negative, with separated thousands and
// at least three significant digits.
func Number[N int | float64](x N) string {
	decimals := 0
	if f := float64(x); f != math.Trunc(f) {
		decimals = max(0, 2-int(math.Floor(math.Log10(f))))
	}
	text := strconv.FormatFloat(float64(x), 'f', decimals, 64)
	for i := len(text) - 3; decimals == 0 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
