package view

import (
	"maps"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// A Survey is what is known of an export before it begins.
type Survey struct {
	// Steps is the number of days of series to go through.
	Steps int64
	// These are of its series: their metrics, the names of their labels, and the labels that they have sketches of.
	Metrics, Labels, Sketched map[string]bool
	// Omitted are the metrics of series that the content has no form for.
	Omitted map[string]bool
	// Expired are the metrics whose raw samples or fine rows the content lacks, through ExpiredThrough at most.
	Expired        map[string]bool
	ExpiredThrough int64
	// Warnings are of the gaps in the period.
	Warnings map[string]bool
}

// NewSurvey returns the survey of no series.
func NewSurvey() Survey {
	type set = map[string]bool
	return Survey{Metrics: set{}, Labels: set{}, Sketched: set{}, Omitted: set{}, Expired: set{}, Warnings: set{}}
}

// Add takes in the survey of other series.
func (s *Survey) Add(other Survey) {
	s.Steps, s.ExpiredThrough = s.Steps+other.Steps, max(s.ExpiredThrough, other.ExpiredThrough)
	maps.Copy(s.Metrics, other.Metrics)
	maps.Copy(s.Labels, other.Labels)
	maps.Copy(s.Sketched, other.Sketched)
	maps.Copy(s.Omitted, other.Omitted)
	maps.Copy(s.Expired, other.Expired)
	maps.Copy(s.Warnings, other.Warnings)
}

// Survey describes the export.
func (e *Export) Survey() Survey {
	survey := NewSurvey()
	for i := range e.Omitted {
		survey.Omitted[e.Omitted[i].Labels.Get(model.MetricNameLabel)] = true
	}
	for i := range e.Series {
		s := &e.Series[i]
		metric := s.Labels.Get(model.MetricNameLabel)
		survey.Metrics[metric] = true
		s.Labels.Range(func(l labels.Label) { survey.Labels[l.Name] = true })
		if s.Fold != nil {
			for _, label := range s.Fold.Unique {
				survey.Sketched[label] = true
			}
		}
		if s.ExpiredThrough != downsample.Never && (e.Content == RawSamples || e.Content == FineRows) {
			survey.Expired[metric], survey.ExpiredThrough = true, max(survey.ExpiredThrough, s.ExpiredThrough)
		}
		for day := s.nextDay(e.Start); day < e.End; day = s.nextDay(day + downsample.Day) {
			survey.Steps++
		}
	}
	for warning := range e.warnings {
		survey.Warnings[warning] = true
	}
	return survey
}
