package archive

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

func TestPiecesAreSpelledAsTheStandardLibraryWould(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	var encoder Encoder
	var s raw.Samples
	for round := range 2000 {
		if s.T == nil || r.IntN(2) == 0 {
			s.T = []int64{r.Int64N(2), 5, 6, 7, 8 + r.Int64N(2)}
		}
		var numbers []json.Number
		s.V = s.V[:0]
		for v := 1.0; len(s.V) < len(s.T); {
			if r.IntN(3) > 0 {
				v = float64(r.Int64N(1<<r.IntN(53))-9) / math.Pow10(r.IntN(5))
			}
			s.V, numbers = append(s.V, v), append(numbers, json.Number(strconv.FormatFloat(v, 'f', -1, 64)))
		}
		ls := labels.FromStrings("a", "x"+string(rune(r.IntN(200))), "b", "y")
		want := appendJSON(nil, struct {
			Labels     map[string]string `json:"labels"`
			Timestamps []int64           `json:"timestamps"`
			Values     []json.Number     `json:"values"`
		}{ls.Map(), s.T, numbers})
		if got := encoder.AppendPiece(nil, &view.Piece{Labels: ls, Samples: s}); string(got) != string(want) {
			t.Fatalf("round %d:\n got %s\nwant %s", round, got, want)
		}
	}
}
