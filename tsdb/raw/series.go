package raw

import (
	"strings"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// A Kind tells what a series holds. The zero value is a plain series.
type Kind struct {
	// Fold is the rule of a series of events.
	Fold *downsample.Fold
	// Exemplars are those of the plain series with the same labels. They have no rollups.
	Exemplars bool
}

// Repeats returns what becomes of the series' samples that share a time.
func (k Kind) Repeats() Repeats {
	switch {
	case k.Fold != nil:
		return KeepAll
	case k.Exemplars:
		return KeepDistinct
	}
	return LastWins
}

// Kinds parses kinds, each only once. The zero value is ready.
type Kinds struct{ folds map[string]*downsample.Fold }

// Parse reads a value of index.KindLabel.
func (k *Kinds) Parse(text string) (Kind, error) {
	if text == "" || text == index.ExemplarKind {
		return Kind{Exemplars: text != ""}, nil
	}
	if k.folds[text] == nil {
		text = strings.Clone(text)
		fold, err := downsample.ParseFold(text)
		if err != nil {
			return Kind{}, err
		}
		if k.folds == nil {
			k.folds = map[string]*downsample.Fold{}
		}
		k.folds[text] = fold
	}
	return Kind{Fold: k.folds[text]}, nil
}

// Traits are what sets a series apart from one of plain floats and hourly rollups.
type Traits uint8

// The traits of a series.
const (
	HasHistograms Traits = 1 << iota
	HasStarts
	HasDays // daily rollups
)

// A Life is what the head or a block knows of a series without reading its samples.
type Life struct {
	// Span reaches from just before the first sample to the last.
	downsample.Span
	// RolledThrough is the hour up to which only rollups are left, or downsample.Never.
	RolledThrough int64
	Traits        Traits
}
