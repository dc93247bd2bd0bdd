package query

import (
	"bufio"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

// header returns the names of the labels' columns, and then the given ones.
func (r *result) header(last ...string) []string {
	var names []string
	if r.named {
		names = append(names, "metric")
	}
	names = append(names, safetext.Columns(r.labels, "metric", "timestamp", "value", "histogram")...)
	return append(names, last...)
}

func (r *result) cells(s series) []string {
	var cells []string
	if r.named {
		cells = append(cells, string(s.labels[model.MetricNameLabel]))
	}
	for _, name := range r.labels {
		cells = append(cells, string(s.labels[model.LabelName(name)]))
	}
	return cells
}

func (r *result) writeTable(out *bufio.Writer, withTimes bool) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	writeLine := func(cells []string, time, value string) {
		if withTimes {
			cells = append(cells, time)
		}
		words := make([]string, 0, len(cells)+1)
		for _, cell := range append(cells, value) {
			words = append(words, safetext.Word(cell))
		}
		fmt.Fprintln(table, strings.Join(words, "\t"))
	}
	writeLine(r.header(), "timestamp", "value")
	for _, s := range r.series {
		cells := r.cells(s)
		for _, p := range s.points {
			if !p.isText {
				p.text = string(safetext.AppendNumber(nil, p.number))
			}
			writeLine(cells, client.FormatTime(int64(p.time)), p.text)
		}
	}
	table.Flush()
}

func (r *result) writeCSV(out *bufio.Writer) (warnings []string) {
	var csv safetext.CSV
	header := r.header("timestamp", "value")
	if r.hasHistograms {
		header = append(header, "histogram")
	}
	_, _ = out.Write(append(csv.AppendCells(nil, header...), '\n'))
	for _, s := range r.series {
		prefix := csv.AppendCells(nil, append(r.cells(s), "")...)
		for _, p := range s.points {
			line := append(safetext.AppendTime(append(out.AvailableBuffer(), prefix...), int64(p.time)), ',')
			switch {
			case p.isHistogram:
				line = csv.AppendCells(line, "", p.text)
			case p.isText:
				line = csv.AppendCells(line, p.text)
			default:
				if line = safetext.AppendNumber(line, p.number); r.hasHistograms {
					line = append(line, ',')
				}
			}
			_, _ = out.Write(append(line, '\n'))
		}
	}
	return csv.Warnings()
}
