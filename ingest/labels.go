package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
	"unsafe"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/exemplar"

	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// Limits on one series. The metric name is a label's value.
const (
	MaxLabels     = 256
	MaxNameBytes  = 1 << 10
	MaxValueBytes = 16 << 10
)

var (
	errNoMetricName  = errors.New("the series has no metric name")
	errEmptyName     = errors.New("a label has no name")
	errNameNotUTF8   = errors.New("a label name is not valid UTF-8")
	errTooManyLabels = fmt.Errorf("more than %d labels", MaxLabels)
	errLongName      = fmt.Errorf("a label name is longer than %d bytes", MaxNameBytes)
	errLongExemplar  = fmt.Errorf("its labels are longer than %d characters", exemplar.ExemplarMaxLabelSetLength)
)

// Labels are a series' labels as they were sent: unchecked and in any order.
// They point into the request.
type Labels []tsdb.Label

// Add appends a label. Past the limit it keeps only enough for the series to be refused.
func (ls *Labels) Add(name, value []byte) {
	if len(*ls) <= MaxLabels {
		*ls = append(*ls, tsdb.Label{Name: name, Value: value})
	}
}

var metricNameLabel = []byte(model.MetricNameLabel)

// AddMetricName appends the label that names the metric.
func (ls *Labels) AddMetricName(name []byte) { ls.Add(metricNameLabel, name) }

// get returns the value of the first label of that name, or nothing.
func (ls Labels) get(name string) []byte {
	for i := range ls {
		if string(ls[i].Name) == name {
			return ls[i].Value
		}
	}
	return nil
}

// normalize sorts ls, validates it and drops empty values. After an error,
// which never quotes a value, ls still holds every label.
func (ls *Labels) normalize(mergeRepeats bool) error {
	all := *ls
	if len(all) > MaxLabels {
		return errTooManyLabels
	}
	ascending, blanks := true, false
	for i := range all {
		if err := checkLabel(&all[i]); err != nil {
			return err
		}
		ascending = ascending && (i == 0 || string(all[i-1].Name) < string(all[i].Name))
		blanks = blanks || len(all[i].Value) == 0
	}
	if !ascending {
		slices.SortFunc(all, func(a, b tsdb.Label) int { return bytes.Compare(a.Name, b.Name) })
		for i := 1; i < len(all); i++ {
			if sameName(all[i-1], all[i]) && (!mergeRepeats || !bytes.Equal(all[i-1].Value, all[i].Value)) {
				return fmt.Errorf("label %s is repeated", quote(all[i].Name))
			}
		}
		all = slices.CompactFunc(all, sameName)
	}
	if blanks {
		all = slices.DeleteFunc(all, func(l tsdb.Label) bool { return len(l.Value) == 0 })
	}
	*ls = all
	return nil
}

func sameName(a, b tsdb.Label) bool { return bytes.Equal(a.Name, b.Name) }

func checkLabel(l *tsdb.Label) error {
	switch string(l.Name) {
	case "":
		return errEmptyName
	case tsdb.KindLabel, "__where__", "__bucket__":
		return fmt.Errorf("label %s is reserved", quote(l.Name))
	}
	switch {
	case len(l.Name) > MaxNameBytes:
		return errLongName
	case !utf8.Valid(l.Name):
		return errNameNotUTF8
	case len(l.Value) > MaxValueBytes:
		return fmt.Errorf("the value of label %s is longer than %d bytes", quote(l.Name), MaxValueBytes)
	case !utf8.Valid(l.Value):
		return fmt.Errorf("the value of label %s is not valid UTF-8", quote(l.Name))
	}
	return nil
}

func (ls *Labels) normalizeSeries(mergeRepeats bool) error {
	if err := ls.normalize(mergeRepeats); err != nil {
		return err
	}
	if len(ls.get(model.MetricNameLabel)) == 0 {
		return errNoMetricName
	}
	return nil
}

func (ls *Labels) normalizeExemplar() error {
	if err := ls.normalize(false); err != nil {
		return err
	}
	length := 0
	for _, l := range *ls {
		length += utf8.RuneCount(l.Name) + utf8.RuneCount(l.Value)
	}
	if length > exemplar.ExemplarMaxLabelSetLength {
		return errLongExemplar
	}
	return nil
}

// view lends b as a string to a function that does not keep it.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
