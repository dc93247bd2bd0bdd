package promjson

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	jsoniter "github.com/json-iterator/go"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/tsdb/tsdbutil"
	"github.com/prometheus/prometheus/util/jsonutil"
)

func seeded(t *testing.T) *rand.Rand {
	t.Helper()
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

var edgeFloats = []float64{
	0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1), math.MaxFloat64, math.SmallestNonzeroFloat64,
	1e-7, 5e-7, 1e-6, 0.1, 0.3, 1, 999999999.999999, 1e9, 1e15, 1 << 53, 1 << 63, 1e21,
}

// randomFloat favours the values that have a fast path, and their neighbours.
func randomFloat(r *rand.Rand) float64 {
	var v float64
	switch r.IntN(8) {
	case 0:
		return math.Float64frombits(r.Uint64())
	case 1:
		v = edgeFloats[r.IntN(len(edgeFloats))]
	default:
		v = float64(r.Uint64()>>r.IntN(64)) / math.Pow10(r.IntN(26))
	}
	if r.IntN(4) == 0 {
		v = math.Nextafter(v, math.Inf(r.IntN(2)-1))
	}
	return v * float64(1-2*r.IntN(2))
}

func TestFloatsAreSpelledAsStrconvSpellsThem(t *testing.T) {
	r := seeded(t)
	for range 500_000 {
		v := randomFloat(r)
		format := byte('f')
		if abs := math.Abs(v); abs != 0 && (abs < 1e-6 || abs >= 1e21) {
			format = 'e'
		}
		if got, want := string(appendFloat(nil, v)), strconv.FormatFloat(v, format, -1, 64); got != want {
			t.Fatalf("%#x: got %s, want %s", math.Float64bits(v), got, want)
		}
	}
}

func FuzzStringsReadBack(f *testing.F) {
	for _, s := range []string{"", "plain", `"a\b"`, "\x00\x1f\n\r\t\x7f", "é世界🙂\ufffd", "\xff\xc3", "a\xe4\xb8"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		var got string
		text := appendString(nil, s)
		if err := json.Unmarshal(text, &got); err != nil || got != string([]rune(s)) {
			t.Fatalf("%q became %s, which reads as %q, %v", s, text, got, err)
		}
	})
}

func randomSeries(r *rand.Rand, points int) promql.Series {
	s := promql.Series{Metric: labels.FromStrings("__name__", "a.b", "path", `C:\"`+strconv.Itoa(r.IntN(100))+"\"\né")}
	start := []int64{0, -5001, 1_700_000_000_000, 1_700_000_000_020, math.MinInt64 + 1}[r.IntN(5)]
	var v float64
	for i := range int64(points) {
		if r.IntN(2) == 0 {
			v = randomFloat(r)
		}
		switch t := start + 1500*i; r.IntN(200) {
		case 0: // a gap
		case 1:
			h := tsdbutil.GenerateTestFloatHistogram(i)
			s.Histograms = append(s.Histograms, promql.HPoint{T: t, H: h.Mul(float64(r.IntN(3)))})
		case 2:
			s.Histograms = append(s.Histograms, promql.HPoint{T: t, H: tsdbutil.GenerateTestCustomBucketsFloatHistogram(i)})
		default:
			s.Floats = append(s.Floats, promql.FPoint{T: t, F: v})
		}
	}
	return s
}

// point spells a point with Prometheus's own functions.
func point(t int64, f float64, h *histogram.FloatHistogram) string {
	s := jsoniter.NewStream(jsoniter.ConfigDefault, nil, 64)
	jsonutil.MarshalTimestamp(t, s)
	s.WriteMore()
	if h == nil {
		jsonutil.MarshalFloat(f, s)
	} else {
		jsonutil.MarshalHistogram(h, s)
	}
	return "[" + string(s.Buffer()) + "]"
}

func array(items []string) string { return "[" + strings.Join(items, ",") + "]" }

// plainly is the slow and obvious spelling of a series.
func plainly(s promql.Series) string {
	var floats, histograms []string
	for _, p := range s.Floats {
		floats = append(floats, point(p.T, p.F, nil))
	}
	for _, p := range s.Histograms {
		histograms = append(histograms, point(p.T, 0, p.H))
	}
	metric, _ := json.Marshal(s.Metric)
	text := `{"metric":` + string(metric)
	if floats != nil {
		text += `,"values":` + array(floats)
	}
	if histograms != nil {
		text += `,"histograms":` + array(histograms)
	}
	return text + "}"
}

func expectText(t *testing.T, value parser.Value, want string) {
	t.Helper()
	var got strings.Builder
	w := NewWriter(&got)
	w.Value(value)
	if err := w.Close(); err != nil || got.String() != want {
		t.Fatalf("%v:\n got %.2000s\nwant %.2000s", err, &got, want)
	}
}

func TestMatricesAreSpelledAsPrometheusSpellsThem(t *testing.T) {
	r := seeded(t)
	for _, points := range []int{0, 1, 300, 5000, 40, maxStamps + 500} {
		var matrix promql.Matrix
		var want []string
		for i := range min(points, 6) {
			matrix = append(matrix, randomSeries(r, points))
			want = append(want, plainly(matrix[i]))
		}
		expectText(t, matrix, array(want))
	}
}

func TestInstantValuesAreSpelledAsPrometheusSpellsThem(t *testing.T) {
	h := tsdbutil.GenerateTestFloatHistogram(1)
	expectText(t, promql.Scalar{T: 4000, V: 1e-7}, `[4,"0.0000001"]`)
	expectText(t, promql.String{T: -10, V: `"`}, `[-0.010,"\""]`)
	expectText(t, promql.Vector(nil), `[]`)
	expectText(t, promql.Vector{{T: 1500, F: math.Inf(1)}, {Metric: labels.FromStrings("a", "b"), T: 1500, H: h}},
		`[{"metric":{},"value":[1.500,"+Inf"]},{"metric":{"a":"b"},"histogram":`+point(1500, 0, h)+`}]`)
}

func TestAFailedOutputEndsTheDocument(t *testing.T) {
	reader, pipe := io.Pipe()
	reader.Close()
	w, written := NewWriter(pipe), 0
	Array(w, make([]int, 1000), func(int) {
		written++
		w.String(strings.Repeat("x", BufferSize))
	})
	if err := w.Close(); !errors.Is(err, io.ErrClosedPipe) || written != 1 {
		t.Fatalf("wrote %d items and got %v", written, err)
	}
}

// BenchmarkMatrix writes 250,000 points.
func BenchmarkMatrix(b *testing.B) {
	for name, value := range map[string]func(*rand.Rand) float64{
		"constant": func(*rand.Rand) float64 { return 1.0 / 3 },
		"integers": func(r *rand.Rand) float64 { return float64(r.IntN(1e9)) },
		"decimals": func(r *rand.Rand) float64 { return float64(r.IntN(1e6)) / 100 },
		"ratios":   (*rand.Rand).Float64,
	} {
		r, matrix := rand.New(rand.NewPCG(1, 0)), make(promql.Matrix, 1000)
		for i := range matrix {
			matrix[i].Metric = labels.FromStrings("instance", "host-"+strconv.Itoa(i), "job", "node")
			for step := range int64(250) {
				matrix[i].Floats = append(matrix[i].Floats, promql.FPoint{T: 1.7e12 + 15000*step, F: value(r)})
			}
		}
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				w := NewWriter(io.Discard)
				w.Value(matrix)
				if err := w.Close(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
