package index_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

var (
	names  = []string{"A", "__name__", "code", "job", "ü.x"}
	values = []string{"a", "ab", "abc", "Ab", "AB", "b", "a\nb", "é", "É", "k", "\u212a", "200", "404", "500", "5e2", "599.5", "-1", "NaN", strings.Repeat("ab", 100)}
	// Each kind of expression that the matchers or the index treat specially.
	patterns = []string{
		"", ".*", ".+", "a", "a|b", "a|", "|zz", "(a|ab)c?", "a.*", "a.+", "ab.*c", ".*b", ".*b.*", "a.b", "[a-b]", "[^a]*", "(a.*)?", "a.*|b.*", "a|a",
		"(?i)ab", "(?i)a.*", "(?i)ab.+", "(?i:a)b.*", "a(?i:b).*", "(?i)a|b|é", "(?i)k", "(?i)k.*", "(?i)(a.*|b)", "5..", `\d+`, "^a$", "1.*", "(?-s:.*)", "(?-s:a.*)",
	}
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func setOf(ls labels.Labels) (set []byte) {
	ls.Range(func(l labels.Label) { set = index.AppendPair(set, l.Name, l.Value) })
	return set
}

func where(text string) *labels.Matcher {
	return labels.MustNewMatcher(labels.MatchEqual, index.WhereLabel, text)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A fixture is an index, and its series by ID. Their labels leave the kind out, and their sets do not.
type fixture struct {
	*index.Reader
	series []labels.Labels
	sets   [][]byte

	built, outline []byte
}

func randomFixture(r *rand.Rand) fixture {
	var table index.Table
	for range r.IntN(pick(r, 3, 30, 600)) {
		b := labels.NewBuilder(labels.EmptyLabels())
		for _, name := range names {
			b.Set(name, pick(r, "", "", "a", pick(r, values...), pick(r, values...), strconv.Itoa(r.IntN(700))))
		}
		set := setOf(b.Labels())
		table.Add(pick(r, set, set, index.WithKind(nil, set, "event")))
	}
	view := table.View()
	var f fixture
	var ids []uint32
	for _, id := range r.Perm(view.Len())[view.Len()/5:] {
		set := view.AppendSet(nil, uint32(id))
		ids, f.sets, f.series = append(ids, uint32(id)), append(f.sets, set), append(f.series, index.Labels(set, new(labels.ScratchBuilder)))
	}
	f.built, f.outline = must(view.Build(nil, ids)), view.Outline(nil, ids)
	f.Reader = must(index.NewReader(f.built))
	return f
}

func eachSeed(t *testing.T, test func(*testing.T, *rand.Rand, fixture)) {
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 0))
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, r, randomFixture(r)) })
	}
}

func TestOutlineGivesTheSameIndex(t *testing.T) {
	eachSeed(t, func(t *testing.T, _ *rand.Rand, f fixture) {
		if got, err := index.FromOutline(f.outline); err != nil || !slices.Equal(got, f.built) {
			t.Errorf("got %q (%v), want %q", got, err, f.built)
		}
	})
}

func FuzzOutlineIsRefusedOrReadable(f *testing.F) {
	f.Add(randomFixture(rand.New(rand.NewPCG(1, 0))).outline)
	f.Fuzz(func(_ *testing.T, outline []byte) {
		built, err := index.FromOutline(outline)
		if err != nil {
			return
		}
		reader := must(index.NewReader(built))
		for id := range uint32(reader.Len()) {
			reader.AppendSet(nil, id)
		}
	})
}

func valueOf(ls labels.Labels, name string) string {
	if name == index.BucketLabel {
		return strconv.Itoa(int(index.Bucket(setOf(ls))))
	}
	return ls.Get(name)
}

// randomMatcher returns a matcher and what it means.
func randomMatcher(r *rand.Rand) (*labels.Matcher, func(labels.Labels) bool) {
	name, kind := pick(r, append(names, "absent", index.BucketLabel)...), labels.MatchType(r.IntN(4))
	if r.IntN(6) == 0 {
		lo, hi := pick(r, -1.0, 0, 200, 500), pick(r, 102.0, 500, 599.5)
		return where(fmt.Sprintf("%v <= %s < %v", lo, name, hi)), func(ls labels.Labels) bool {
			n, err := strconv.ParseFloat(valueOf(ls, name), 64)
			return err == nil && lo <= n && n < hi
		}
	}
	text := pick(r, patterns...)
	if kind == labels.MatchEqual || kind == labels.MatchNotEqual {
		text = pick(r, text, "", pick(r, values...), strconv.Itoa(r.IntN(1024)))
	}
	m := labels.MustNewMatcher(kind, name, text)
	return m, func(ls labels.Labels) bool { return m.Matches(valueOf(ls, name)) }
}

func TestSelectAndMatchesAgreeWithAScan(t *testing.T) {
	eachSeed(t, func(t *testing.T, r *rand.Rand, f fixture) {
		for range 300 { // enough to overflow the cache
			var matchers []*labels.Matcher
			want := f.ids()
			for range r.IntN(4) {
				m, accepts := randomMatcher(r)
				matchers, want = append(matchers, m), slices.DeleteFunc(want, func(id uint32) bool { return !accepts(f.series[id]) })
			}
			for how, got := range map[string][]uint32{
				"Select":        must(f.Select(matchers)),
				"cached Select": must(f.Select(matchers)),
				"Matches":       slices.DeleteFunc(f.ids(), func(id uint32) bool { return !index.Matches(f.sets[id], matchers) }),
			} {
				if !slices.Equal(got, want) {
					t.Fatalf("%v: %s gives %d series, a scan %d", matchers, how, len(got), len(want))
				}
			}
		}
	})
}

func (f fixture) ids() []uint32 {
	ids := make([]uint32, f.Len())
	for i := range ids {
		ids[i] = uint32(i)
	}
	return ids
}

func TestNamesAndValuesAgreeWithAScan(t *testing.T) {
	eachSeed(t, func(t *testing.T, r *rand.Rand, f fixture) {
		share := pick(r, 1, 2, 50)
		ids := slices.DeleteFunc(f.ids(), func(uint32) bool { return r.IntN(share) != 0 })
		wanted := func(id uint32) bool { return slices.Contains(ids, id) }
		if share == 1 {
			wanted = nil
		}
		found := map[string][]string{}
		for _, id := range ids {
			f.series[id].Range(func(l labels.Label) { found[l.Name] = append(found[l.Name], l.Value) })
			if !labels.Equal(f.Labels(id, nil, new(labels.ScratchBuilder)), f.series[id]) || !slices.Equal(f.AppendSet(nil, id), f.sets[id]) ||
				f.Value(id, "job") != f.series[id].Get("job") || f.Kind(id) != index.Kind(f.sets[id]) {
				t.Fatalf("series %d reads back as %q, want %q", id, f.AppendSet(nil, id), f.sets[id])
			}
		}
		expect := func(want []string, answers ...[]string) {
			for _, got := range answers {
				if !slices.Equal(got, want) {
					t.Fatalf("got %q, want %q", got, want)
				}
			}
		}
		expect(slices.Sorted(maps.Keys(found)), f.Names(ids), must(f.NamesWhere(wanted)))
		for _, name := range append(names, "absent") {
			slices.Sort(found[name])
			expect(slices.Compact(found[name]), must(f.Values(name, ids)), must(f.ValuesWhere(name, wanted)))
			all := must(f.ValuesWhere(name, nil))
			expect(all, must(f.AllValues(name)), must(f.AllValues(name)))
			if !f.HasOnly(name, all) || len(all) > 0 && f.HasOnly(name, append(all[:len(all)-1], "another")) {
				t.Fatalf("HasOnly is wrong about %s", name)
			}
		}
	})
}

func TestFingerprintsNumberEqualLabelsAlikeAcrossIndexes(t *testing.T) {
	eachSeed(t, func(t *testing.T, r *rand.Rand, f fixture) {
		var printer index.Fingerprinter
		for _, keep := range []func(string) bool{nil, func(name string) bool { return name < "job" }, func(string) bool { return false }} {
			var numbering index.Numbering
			numbers := map[string]int32{}
			for _, f := range []fixture{f, randomFixture(r), f} {
				printer.Reset(f.Reader, keep)
				for _, id := range f.ids() {
					key := string(f.sets[id])
					if keep != nil {
						key = f.Labels(id, keep, new(labels.ScratchBuilder)).String()
					}
					if _, ok := numbers[key]; !ok {
						numbers[key] = int32(len(numbers))
					}
					if got := numbering.Number(printer.Of(id)); got != numbers[key] {
						t.Fatalf("%q has number %d, want %d", key, got, numbers[key])
					}
				}
			}
		}
	})
}

func TestTableNumbersEachSetOnceAndSortsByMetricAndTarget(t *testing.T) {
	eachSeed(t, func(t *testing.T, _ *rand.Rand, f fixture) {
		var table index.Table
		for i, set := range slices.Concat(f.sets, f.sets) {
			if id := table.Add(set); int(id) != i%len(f.sets) {
				t.Fatalf("%q has ID %d, want %d", set, id, i%len(f.sets))
			}
		}
		view, ids := table.View(), slices.DeleteFunc(f.ids(), func(id uint32) bool { return f.Kind(id) != "" })
		view.Sort(ids)
		if !slices.IsSortedFunc(ids, func(a, b uint32) int {
			by := func(name string) int { return strings.Compare(f.series[a].Get(name), f.series[b].Get(name)) }
			return cmp.Or(by("__name__"), by("job"))
		}) {
			t.Fatal("series are not in the order of their metrics and targets")
		}
	})
}

func TestBucketsAreFixed(t *testing.T) {
	var got []uint16
	for _, pairs := range [][]string{{"__name__", "up"}, {"__name__", "up", "job", "node"}, {"__name__", "sys.cpu.user", "path", strings.Repeat("é", 200)}} {
		got = append(got, index.Bucket(setOf(labels.FromStrings(pairs...))))
	}
	if want := []uint16{714, 157, 98}; !slices.Equal(got, want) {
		t.Errorf("buckets are %v, want %v: they are part of the format", got, want)
	}
}

func TestWhereComparesNumbers(t *testing.T) {
	for text, want := range map[string]string{
		"500 <= code < 600": "500 5e2 599.5", "500<code<=600": "599.5 600", "600 > code >= 599.5": "599.5",
		"code < 500": "-1", " code <= -1 ": "-1", "code > 599.5": "600 +Inf", "code >= 6e2": "600 +Inf", "600 < code < 500": "",
	} {
		w := must(index.ParseWhere(where(text)))
		got := slices.DeleteFunc([]string{"", "x", "NaN", "500ms", "5_00", "0x1p9", "-1", "500", "5e2", "599.5", "600", "+Inf"}, func(v string) bool { return !w.Matches(v) })
		if w.Label != "code" || strings.Join(got, " ") != want {
			t.Errorf("%s: label %q matches %q, want %s", text, w.Label, got, want)
		}
	}
}

func TestWhereTakesALabelInQuotes(t *testing.T) {
	if w := must(index.ParseWhere(where(`500 <= "http.code" < 600`))); w.Label != "http.code" {
		t.Errorf("got the label %s", w.Label)
	}
}

func TestMalformedWhereIsRefused(t *testing.T) {
	f := randomFixture(rand.New(rand.NewPCG(1, 0)))
	bad := []*labels.Matcher{labels.MustNewMatcher(labels.MatchNotEqual, index.WhereLabel, "code < 5"), labels.MustNewMatcher(labels.MatchRegexp, index.WhereLabel, "code < 5")}
	for _, text := range []string{"", "code", "code = 5", "code <", "< 5", "5 < code", "1 < 2", "code < x", "code < NaN", "1 < code < 2 < 3", "code << 5"} {
		bad = append(bad, where(text))
	}
	for _, m := range bad {
		if _, err := f.Select([]*labels.Matcher{m}); !errors.Is(err, index.ErrBadMatcher) {
			t.Errorf("%s gives %v, want ErrBadMatcher", m, err)
		}
	}
}

func FuzzParseWhere(f *testing.F) {
	f.Add("500 <= code < 600", "500")
	f.Add("a>=-1e3", "x")
	f.Add("<<=>", "")
	f.Fuzz(func(t *testing.T, text, value string) {
		w, err := index.ParseWhere(where(text))
		if err != nil {
			if !errors.Is(err, index.ErrBadMatcher) {
				t.Fatalf("%q gives %v, want ErrBadMatcher", text, err)
			}
			return
		}
		if _, err := strconv.ParseFloat(value, 64); w.Label == "" || !strings.Contains(text, w.Label) || err != nil && w.Matches(value) {
			t.Fatalf("%q tests the label %q; it matches %q: %t", text, w.Label, value, w.Matches(value))
		}
	})
}
