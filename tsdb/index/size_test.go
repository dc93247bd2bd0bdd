package index_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

func TestGrowthIsWhatAddingAdds(t *testing.T) {
	eachSeed(t, func(t *testing.T, r *rand.Rand, f fixture) {
		var table index.Table
		for range 2 * len(f.sets) {
			set := pick(r, f.sets...)
			before, growth := table.Size(), table.Growth(set)
			if table.Add(set); table.Size().Bytes() != before.Bytes()+growth.Bytes() {
				t.Fatalf("%+v and %+v made %+v", before, growth, table.Size())
			}
		}
	})
}

func TestCompareAgreesWithSort(t *testing.T) {
	eachSeed(t, func(t *testing.T, _ *rand.Rand, f fixture) {
		var table index.Table
		var ids []uint32
		for _, set := range f.sets {
			ids = append(ids, table.Add(set))
		}
		view := table.View()
		view.Sort(ids)
		if want := slices.SortedFunc(slices.Values(ids), func(a, b uint32) int { return index.Compare(f.sets[a], f.sets[b]) }); !slices.Equal(ids, want) {
			t.Fatalf("Sort gives %v, and Compare %v", ids, want)
		}
	})
}

func TestAFewSeriesOfALargeTableAreIndexedAlike(t *testing.T) {
	var large, small index.Table
	for i := range 2000 {
		large.Add(setOf(labels.FromStrings("a", strconv.Itoa(i), "b", strconv.Itoa(i%2))))
	}
	view, ids := large.View(), []uint32{1999, 7, 1000}
	for _, id := range ids {
		small.Add(view.AppendSet(nil, id))
	}
	alone := small.View()
	if !bytes.Equal(must(view.Build(nil, ids)), must(alone.Build(nil, []uint32{0, 1, 2}))) {
		t.Fatal("the indexes differ")
	}
}
