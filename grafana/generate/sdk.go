package main

import (
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/bargauge"
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
	"github.com/grafana/grafana-foundation-sdk/go/units"
)

const (
	tag       = "rollcall"
	gridWidth = 24
)

var source = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

// A board is a dashboard.
type board struct {
	name, title, about string
	from, refresh      string
	// scope is the matchers that an @ at the start of a selector's braces stands for.
	scope     string
	variables []variable
	rows      []row
}

type variable = cog.Builder[dashboard.VariableModel]

// A row is a line of panels of equal width. One with a title begins a section.
type row struct {
	title  string
	panels []panel
}

// A panel shows queries in one of the forms below.
type panel struct {
	form               func(panel, place) cog.Builder[dashboard.Panel]
	title, about, unit string
	// minStep is for graphs.
	minStep string
	// alarming, unless 0, is the value from which a number turns red.
	alarming float64
	queries  []query
}

type query struct{ legend, expr string }

// A place is what a panel gets from its dashboard.
type place struct {
	id, width uint32
	scope     string
}

//nolint:staticcheck // The SDK prefers the second schema, which Grafana 12 takes only behind a feature flag.
func (b board) builder() *dashboard.DashboardBuilder {
	d := dashboard.NewDashboardBuilder(b.title).Uid("rollcall-"+b.name).Description(b.about).Tags([]string{tag}).
		Time(b.from, "now").Refresh(b.refresh).Timezone(common.TimeZoneBrowser).Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(dashboard.NewDashboardLinkBuilder("Rollcall").Type(dashboard.DashboardLinkTypeDashboards).Tags([]string{tag})).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus").Current(option("Rollcall", "rollcall")))
	for _, v := range b.variables {
		d.WithVariable(v)
	}
	var id uint32
	for _, r := range b.rows {
		if r.title != "" {
			id++
			d.WithRow(dashboard.NewRowBuilder(r.title).Id(id))
		}
		for _, p := range r.panels {
			id++
			d.WithPanel(p.form(p, place{id, gridWidth / uint32(len(r.panels)), b.scope}))
		}
	}
	return d
}

func option(text, value string) dashboard.VariableOption {
	return dashboard.VariableOption{Text: dashboard.StringOrArrayOfString{String: &text}, Value: dashboard.StringOrArrayOfString{String: &value}}
}

func textBox(name, label, about, value string) variable {
	return dashboard.NewTextBoxVariableBuilder(name).Label(label).Description(about).
		DefaultValue(dashboard.StringOrMap{String: &value}).Current(option(value, value))
}

func labelValues(name, label, selector string) *dashboard.QueryVariableBuilder {
	lookup := "label_values(" + selector + ", " + name + ")"
	return dashboard.NewQueryVariableBuilder(name).Label(label).Datasource(source).Query(dashboard.StringOrMap{String: &lookup}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc)
}

// panelBuilder is what the SDK's builders of panels have in common.
type panelBuilder[B any] interface {
	Id(uint32) B
	Span(uint32) B
	Height(uint32) B
	Title(string) B
	Description(string) B
	Unit(string) B
	Datasource(common.DataSourceRef) B
	WithTarget(cog.Builder[variants.Dataquery]) B
}

type timing = func(*prometheus.DataqueryBuilder) *prometheus.DataqueryBuilder

var overTime, atTheEnd timing = (*prometheus.DataqueryBuilder).Range, (*prometheus.DataqueryBuilder).Instant

func fill[B panelBuilder[B]](b B, p panel, at place, height uint32, when timing) B {
	b = b.Id(at.id).Span(at.width).Height(height).Title(p.title).Description(p.about).Unit(p.unit).Datasource(source)
	for i, q := range p.queries {
		// The builder mode of Grafana's editor would lose the functions that it does not know.
		b = b.WithTarget(when(prometheus.NewDataqueryBuilder()).RefId(string(rune('A' + i))).Datasource(source).
			EditorMode(prometheus.QueryEditorModeCode).Expr(strings.ReplaceAll(q.expr, "{@", "{"+at.scope)).LegendFormat(q.legend))
	}
	return b
}

func graph(p panel, at place) *timeseries.PanelBuilder {
	b := fill(timeseries.NewPanelBuilder(), p, at, 8, overTime).Min(0).FillOpacity(8).ShowPoints(common.VisibilityModeNever).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	if p.minStep != "" {
		b.Interval(p.minStep)
	}
	return b
}

func lines(p panel, at place) cog.Builder[dashboard.Panel] { return graph(p, at) }

// columns are stacked, and each begins at its point.
func columns(p panel, at place) cog.Builder[dashboard.Panel] {
	return graph(p, at).DrawStyle(common.GraphDrawStyleBars).BarAlignment(common.BarAlignmentAfter).FillOpacity(70).
		Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal))
}

func number(p panel, at place) cog.Builder[dashboard.Panel] {
	return fill(stat.NewPanelBuilder(), p, at, 4, atTheEnd).ReduceOptions(lastValue()).Thresholds(p.thresholds()).
		Orientation(common.VizOrientationAuto).GraphMode(common.BigValueGraphModeNone).ColorMode(common.BigValueColorModeValue)
}

func bars(p panel, at place) cog.Builder[dashboard.Panel] {
	b := fill(bargauge.NewPanelBuilder(), p, at, 8, atTheEnd).ReduceOptions(lastValue()).Thresholds(p.thresholds()).
		Min(0).Orientation(common.VizOrientationHorizontal).DisplayMode(common.BarGaugeDisplayModeBasic)
	if p.unit == units.PercentUnit {
		b.Max(1)
	}
	return b
}

func lastValue() *common.ReduceDataOptionsBuilder {
	return common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})
}

// thresholds replace Grafana's, which turn anything over 80 red.
func (p panel) thresholds() *dashboard.ThresholdsConfigBuilder {
	steps := []dashboard.Threshold{{Color: "blue"}}
	if p.alarming != 0 {
		steps = []dashboard.Threshold{{Color: "green"}, {Color: "red", Value: &p.alarming}}
	}
	return dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(steps)
}
