package report

import (
	"strings"
	"testing"

	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

func TestRatioIsToTheBetterPeerUnlessOneIsNamed(t *testing.T) {
	var section Section
	for _, m := range []Measure{
		{Name: "better", Unit: "ns", Target: 3},
		{Name: "named", Unit: "ns", Target: 3, Against: server.Prometheus},
	} {
		section.Set(m, server.Rollcall, 400)
		section.Set(m, server.Prometheus, 4400)
		section.Set(m, server.VictoriaMetrics, 1199)
	}
	section.Set(Measure{Name: "alone", Unit: "B", Target: 2}, server.Rollcall, 0.4567)
	section.Set(Measure{Name: "own", Unit: "ns", Target: 1, AgainstRow: "better"}, server.Rollcall, 500)
	table := Markdown([]*Section{&section})
	for _, want := range []string{
		"| better | 400 ns | 4,400 ns | 1,199 ns | 2.99x | 3x | missed |",
		"| named | 400 ns | 4,400 ns | 1,199 ns | 11x | 3x prometheus | met |",
		"| alone | 0.457 B | - | - | - | 2x | - |",
		"| own | 500 ns | - | - | 0.800x | 1x | missed |",
	} {
		if !strings.Contains(table, want) {
			t.Errorf("no row %q in\n%s", want, table)
		}
	}
}
