package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// This file is for the values that gob would refuse or change.

// compileMatchers gives matchers back their regular expressions, which gob leaves out.
func compileMatchers(selectors ...[]*labels.Matcher) (err error) {
	for _, matchers := range selectors {
		for i, m := range matchers {
			if matchers[i], err = labels.NewMatcher(m.Type, m.Name, m.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// labelList is labels in a form that gob can carry.
type labelList []labels.Label

func listLabels(ls labels.Labels) (list labelList) {
	ls.Range(func(l labels.Label) { list = append(list, l) })
	return list
}

func (l labelList) labels() labels.Labels { return labels.New(l...) }

// compare orders as labels.Compare does.
func (l labelList) compare(other labelList) int {
	return slices.CompareFunc(l, other, func(a, b labels.Label) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Value, b.Value))
	})
}

// A rolledSeries is a tsdb.Rolled without what gob would change: an empty list in a fold, and -0 in a histogram.
type rolledSeries struct {
	Labels     []tsdb.Label
	Fold       string
	Rolled     tsdb.Rolled
	Histograms [][]byte
}

func packRolled(ls []tsdb.Label, r *tsdb.Rolled) (_ *rolledSeries, err error) {
	s := &rolledSeries{Labels: ls, Rolled: *r, Histograms: make([][]byte, len(r.Thinned.H))}
	if s.Rolled.Fold, s.Rolled.Thinned.H = nil, nil; r.Fold != nil {
		s.Fold = r.Fold.String()
	}
	for i := 0; i < len(s.Histograms) && err == nil; i++ {
		if h := r.Thinned.H[i]; !h.IsZero() {
			s.Histograms[i], err = h.Marshal()
		}
	}
	return s, err
}

func (s *rolledSeries) unpack() (r *tsdb.Rolled, err error) {
	if r = &s.Rolled; s.Fold != "" {
		r.Fold, err = downsample.ParseFold(s.Fold)
	}
	r.Thinned.H = make([]raw.Histogram, len(s.Histograms))
	for i := 0; i < len(s.Histograms) && err == nil; i++ {
		if len(s.Histograms[i]) > 0 {
			r.Thinned.H[i], err = raw.UnmarshalHistogram(s.Histograms[i])
		}
	}
	return r, err
}
