package safetext

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestCellsStayText(t *testing.T) {
	for text, want := range map[string]string{
		"Zürich 東京": "Zürich 東京", "-5": "-5", "+Inf": "+Inf", "": "",
		"=1+1": "'=1+1", "  @SUM(A1)": "'  @SUM(A1)", "-2+3": "'-2+3", "\t+A1": "\"'\t+A1\"",
		`a,"b"`: `"a,""b"""`, "a;b": `"a;b"`, "a\nb": "\"a\nb\"",
		"\x1b[2J\r": `\u001b[2J\u000d`, "\u009b\u202e": `\u009b\u202e`,
	} {
		var c CSV
		if got := string(c.AppendCells(nil, text)); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
		if changed := strings.ContainsAny(want, `'\`); changed != (c.Warnings() != nil) {
			t.Errorf("%q: the warnings are %q", text, c.Warnings())
		}
	}
}

func TestColumnsNeverRepeat(t *testing.T) {
	got := Columns([]string{"Time", "host", "label_value", "value"}, "time", "value")
	if want := []string{"label_Time", "host", "label_value", "label_label_value"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzEscapedJSONMeansTheSame(f *testing.F) {
	f.Add("a\x1b\x7f\u009b\u202e\\\u0085😀")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "?")
		plain, _ := json.Marshal(text)
		var back string
		safe := Lines(string(plain))
		if err := json.Unmarshal([]byte(safe), &back); err != nil || back != text || strings.ContainsFunc(safe+Word(text), steers) {
			t.Errorf("%q became %q and %q: %v", text, safe, Word(text), err)
		}
	})
}

func TestNumbersAndTimesReadBack(t *testing.T) {
	const seed = 1
	random := rand.New(rand.NewPCG(seed, 0))
	for range 10_000 {
		for _, v := range []float64{math.Float64frombits(random.Uint64()), float64(random.Int64() >> random.IntN(64)), -random.Float64(), math.Copysign(0, -1), math.Inf(1)} {
			text := string(AppendNumber(nil, v))
			if back, err := strconv.ParseFloat(text, 64); err != nil || math.Float64bits(back) != math.Float64bits(v) && !math.IsNaN(v) {
				t.Fatalf("seed %d: %v became %s", seed, v, text)
			}
		}
		ms := random.Int64N(1<<43) - 1<<40
		if got, want := string(AppendTime(nil, ms)), time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z"); got != want {
			t.Fatalf("seed %d: got %s, want %s", seed, got, want)
		}
	}
}
