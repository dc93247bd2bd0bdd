package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/units"
)

// events is raw, since Grafana would otherwise escape the quotes of a selector.
const events = "${events:raw}"

// uniques counts visitors in the stock spelling, which still works if an ad hoc filter is added.
func uniques(window string) string {
	return fmt.Sprintf(`count(count by ($visitor) (count_over_time(%s%s)))`, events, window)
}

func uniquesByLabel(window string) string {
	return fmt.Sprintf(`count by ($by) (count by ($by, $visitor) (count_over_time(%s%s)))`, events, window)
}

func views(window string) string { return fmt.Sprintf(`sum(count_over_time(%s%s))`, events, window) }

// compare has no stock spelling.
func compare(function, window, other string) string {
	return fmt.Sprintf(`%s(%s%s, %[2]s%[4]s, "$visitor")`, function, events, window, other)
}

// cameBack is the share of one window's visitors that are in the window some days later.
func cameBack(window string, days int) string {
	earlier := fmt.Sprintf("%s offset %dd", window, days)
	return compare("unique_intersection", window, earlier) + " / " + uniques(earlier)
}

func cameBackAfter(days ...int) (queries []query) {
	for _, d := range days {
		queries = append(queries, query{fmt.Sprintf("Day %d", d), cameBack("[1d]", d)})
	}
	return queries
}

// Grafana puts daily points at local midnight. Looking ahead gives each the day that it is labelled with, and shows today.
const thatDay, weekBeforeThatDay = "[1d] offset -1d", "[7d]"

var visitors = board{
	name: "visitors", title: "Unique visitors and retention", from: "now-30d", refresh: "5m",
	about: "Visitors, counted from any metric of events. Narrow them in the Events box: under an ad hoc filter, Grafana refuses the functions that retention needs.",
	variables: []variable{
		textBox("events", "Events", `A selector, such as pageviews{country="DE"}.`, "pageviews"),
		textBox("visitor", "Visitor label", "The label that tells visitors apart.", "userId"),
		textBox("by", "Split by", "A label that the rule keeps.", "url"),
	},
	rows: []row{
		{"Visitors", []panel{
			{form: number, title: "Visitors in the last 24 hours", unit: units.Short, queries: []query{{"Visitors", uniques("[1d]")}}},
			{form: number, title: "Visitors in the last 7 days", unit: units.Short, queries: []query{{"Visitors", uniques("[7d]")}}},
			{form: number, title: "Visitors in the range", unit: units.Short, queries: []query{{"Visitors", uniques("[$__range]")}}},
			{form: number, title: "Events in the range", unit: units.Short, queries: []query{{"Events", views("[$__range]")}}},
		}},
		{"", []panel{
			{
				form: columns, title: "Visitors each day", unit: units.Short, minStep: "1d", about: "Today's column is still growing.",
				queries: []query{{"Visitors", uniques(thatDay)}},
			},
			{
				form: lines, title: "Active visitors", unit: units.Short, minStep: "1h", about: "Each visitor counts once in the window that ends at the point.",
				queries: []query{{"1 day", uniques("[1d]")}, {"7 days", uniques("[7d]")}, {"28 days", uniques("[28d]")}},
			},
		}},
		{"", []panel{
			{form: lines, title: "Visitors each hour, by $by", unit: units.Short, minStep: "1h", queries: []query{{"{{$by}}", uniquesByLabel("[1h]")}}},
			{
				form: bars, title: "Most visitors in the range, by $by", unit: units.Short, about: "One visitor can be in several of these, so they do not add up.",
				queries: []query{{"{{$by}}", "sort_desc(topk(10, " + uniquesByLabel("[$__range]") + "))"}},
			},
		}},
		{"Retention", []panel{
			{
				form: columns, title: "New and returning visitors", unit: units.Short, minStep: "1d", about: "A returning visitor also came in the 7 days before.",
				queries: []query{
					{"Returning", compare("unique_intersection", thatDay, weekBeforeThatDay)},
					{"New", compare("unique_difference", thatDay, weekBeforeThatDay)},
				},
			},
			{
				form: lines, title: "Week over week", unit: units.PercentUnit, minStep: "1h", about: "Of the visitors of one week, the share that came in the next.",
				queries: []query{{"Came back", cameBack("[7d]", 7)}},
			},
		}},
		{"", []panel{
			{
				form: lines, title: "Came back", unit: units.PercentUnit, minStep: "1h", queries: cameBackAfter(1, 7, 14),
				about: "Of the visitors of one day, the share that came again that many days later. It is shown at the later day.",
			},
			{
				form: bars, title: "Came back in the last 24 hours", unit: units.PercentUnit, queries: cameBackAfter(1, 2, 3, 7, 14, 21, 28),
				about: "Of the visitors of that many days ago, the share that came again.",
			},
		}},
	},
}
