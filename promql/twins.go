package promql

import (
	"github.com/rollcall-tsdb/rollcall/downsample"
)

// findTwins links the series that have the same labels: those from before and after
// a change of rules, and a counter's rises and its idle rows.
func (s *scan) findTwins() {
	if len(s.folds) == 0 {
		return
	}
	groups, firsts := s.selection.Group(func(string) bool { return true })
	if len(firsts) == len(groups) {
		return
	}
	s.twins = make([][]int, len(groups))
	for series, group := range groups {
		s.twins[firsts[group]] = append(s.twins[firsts[group]], series)
	}
}

// A share is what some twins have given to one step.
type share struct {
	value, events float64
	newest        int64
}

// joined returns the points of a series together with those of its twins, or none
// if it is not the first of them. They are valid until the next call.
func (s *scanner) joined(series int) (points, error) {
	if s.twins == nil || len(s.twins[series]) == 1 || s.onArrays != nil {
		return s.series(series)
	}
	if len(s.twins[series]) == 0 {
		return points{}, nil
	}
	shares, values := make([]share, s.grid.n), make([]float64, s.grid.n)
	for _, twin := range s.twins[series] {
		found, err := s.series(twin)
		if err != nil {
			return points{}, err
		}
		for k := 0; len(found.values) > 0 && k < len(s.layout.steps); k++ {
			step := int(s.layout.steps[k])
			if v := found.at(step); v != nil {
				part := share{*v, 1, s.layout.merged.LastT[k]}
				if s.name == "avg_over_time" {
					part.events = s.layout.merged.Values[downsample.Count][k]
				}
				shares[step].add(s.name, part)
			}
		}
	}
	for step, share := range shares {
		if values[step] = share.value; share.events == 0 {
			values[step] = absent
		}
	}
	return points{values: values}.trimmed(), nil
}

func (s *share) add(function string, o share) {
	switch {
	case s.events == 0 || function == "" && o.newest > s.newest:
		*s = o
		return
	case function == "" && o.newest < s.newest || function == "present_over_time":
	case function == "min_over_time":
		s.value = min(s.value, o.value)
	case function == "max_over_time" || function == "timestamp":
		s.value = max(s.value, o.value)
	case function == "avg_over_time":
		s.value = (s.value*s.events + o.value*o.events) / (s.events + o.events)
	default:
		s.value += o.value
	}
	s.events += o.events
}
