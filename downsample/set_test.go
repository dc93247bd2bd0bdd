package downsample

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// gatherSet puts overlapping parts of hashes into a set in every way that there is.
func gatherSet(t *testing.T, r *rand.Rand, hashes []uint64, exact bool) *Set {
	set := new(Set)
	set.Add(1)
	set.Sketch()
	set.Reset()
	for i := 0; i < len(hashes); {
		next := i + 1 + r.IntN(len(hashes)-i)
		var part Set
		into := []*Set{&part, set}[r.IntN(2)]
		for _, hash := range hashes[r.IntN(i+1):next] {
			into.Add(hash)
		}
		if i = next; r.IntN(2) == 0 {
			set.Merge(&part)
		} else if err := set.MergeStored(part.AppendStored(nil, exact), exact); err != nil {
			t.Fatal(err)
		}
	}
	if !exact {
		set.Sketch()
	}
	return set
}

func TestSetsAndOverlapsAgreeWithPlainSets(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			size := func() int { return r.IntN([]int{1, 4, 100, 3000, 30_000}[r.IntN(5)]) }
			onlyA, both, onlyB := size(), size(), size()
			all := uniformHashes(r, onlyA+both+onlyB)
			inA, inB, exactA, exactB := all[:onlyA+both], all[onlyA:], r.IntN(2) == 0, r.IntN(2) == 0
			a, b := gatherSet(t, r, inA, exactA), gatherSet(t, r, inB, exactB)
			if exactA && !slices.Equal(a.Hashes(), slices.Sorted(slices.Values(inA))) || !exactA && a.Count() != sketchOfHashes(inA).Estimate() {
				t.Fatalf("a set of %d counts %d, exact %t", len(inA), a.Count(), exactA)
			}

			got, want := a.Overlap(b, new(Set)), Overlap{A: float64(len(inA)), B: float64(len(inB)), Both: float64(both)}
			switch {
			case exactA && exactB && got != want,
				got.Both < 0 || got.Both > min(got.A, got.B) || got.Both != math.Trunc(got.Both),
				math.Abs(got.Both-want.Both) > 4*got.Error+max(1, want.Both/1000),
				got != gatherSet(t, r, inA, exactA).Overlap(gatherSet(t, r, inB, exactB), new(Set)):
				t.Errorf("got %+v, want %+v whatever the order; exact %t and %t", got, want, exactA, exactB)
			}
		})
	}
}

func TestACutListOfHashesIsAnError(t *testing.T) {
	if new(Set).MergeStored(make([]byte, 12), true) == nil {
		t.Error("a hash and a half was accepted")
	}
}

func TestEachKindTakesOnlyItsOwnSettings(t *testing.T) {
	for want, rule := range map[string]Rule{
		`id does not go with kind "counter"`:           {Kind: KindCounter, ID: "a"},
		`dedup_window does not go with kind "counter"`: {Kind: KindCounter, DedupWindow: time.Hour},
		`version does not go with kind "event"`:        {Kind: KindEvent, Version: "v"},
		`unique does not go with kind "latest"`:        {Kind: KindLatest, Version: "v", Unique: []string{"a"}},
		`granularity does not go with kind "latest"`:   {Kind: KindLatest, Version: "v", Granularity: time.Hour},
		`exact does not go with kind "latest"`:         {Kind: KindLatest, Version: "v", Exact: true},
		"version is missing":                           {Kind: KindLatest},
		"dedup_window must be positive":                {Kind: KindEvent, DedupWindow: -1},
		"cannot be an id":                              {Kind: KindEvent, ID: "__name__"},
		"never kept":                                   {Kind: KindEvent, ID: "a", Keep: []string{"a"}},
	} {
		rule.Match = pageviewRule().Match
		if err := rule.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestFoldsRememberIDsExactnessAndIdleness(t *testing.T) {
	user := []string{"user", ValueLabel}
	for want, fold := range map[string]*Fold{
		`event 60000ms drop("a","z")`:                      (&Rule{Kind: KindEvent, ID: "a", Drop: []string{"z"}, Exact: true}).Fold(),
		`event 60000ms unique("user")`:                     (&Rule{Kind: KindEvent, ID: "user", Unique: user[:1]}).Fold(),
		`event 60000ms keep("url")`:                        (&Rule{Kind: KindEvent, ID: "a", Keep: []string{"url"}}).Fold(),
		`counter 60000ms unique("__value__","user") exact`: (&Rule{Kind: KindCounter, Unique: user, Exact: true}).Fold(),
		`counter 60000ms drop("user","z") idle`:            (&Rule{Kind: KindCounter, Unique: user, Drop: []string{"z"}, Exact: true}).Fold().IdleTwin(),
		`counter 60000ms keep() idle`:                      (&Rule{Kind: KindCounter, Unique: user, Keep: []string{}}).Fold().IdleTwin(),
	} {
		if parsed, err := ParseFold(want); err != nil || fold.String() != want || !reflect.DeepEqual(parsed, fold) {
			t.Errorf("%s is spelled %s, and read as %#v, %v", want, fold, parsed, err)
		}
	}
}
