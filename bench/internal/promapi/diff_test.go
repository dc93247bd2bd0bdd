package promapi

import (
	"testing"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

func TestDiffFindsEveryKindOfDifference(t *testing.T) {
	matrix := func(result string) string { return `{"resultType":"matrix","result":[` + result + `]}` }
	scalar := func(value string) string { return `{"resultType":"scalar","result":[1.5,"` + value + `"]}` }
	const (
		a = `{"metric":{"job":"a"},"values":[[1,"1"],[2.001,"NaN"]]}`
		b = `{"metric":{"job":"b"},"values":[[1,"1"]]}`
	)
	for name, c := range map[string]struct {
		got, want string
		near      Tolerance
		same      bool
	}{
		"series in another order": {matrix(a + "," + b), matrix(b + "," + a), Rounding(0), true},
		"missing series":          {matrix(a), matrix(a + "," + b), Rounding(0), false},
		"extra series":            {matrix(a + "," + b), matrix(a), Rounding(0), false},
		"repeated series":         {matrix(a + "," + a), matrix(a), Rounding(0), false},
		"missing sample":          {matrix(`{"metric":{"job":"a"},"values":[[1,"1"]]}`), matrix(a), Rounding(0), false},
		"a millisecond off":       {matrix(`{"metric":{"job":"b"},"values":[[1.001,"1"]]}`), matrix(b), Rounding(0), false},
		"another type":            {`{"resultType":"vector","result":[]}`, matrix(""), Rounding(0), false},
		"unsorted names":          {`["b","a"]`, `["a","b"]`, Rounding(0), false},
		"another series list":     {`[{"job":"a"}]`, `[{"job":"b"}]`, Rounding(0), false},
		"rounding":                {scalar("1000.0000005"), scalar("1000"), Rounding(0), true},
		"more than rounding":      {scalar("1000.000002"), scalar("1000"), Rounding(0), false},
		"cancelled values":        {scalar("1e-12"), scalar("0"), Rounding(1), true},
		"NaN for a number":        {scalar("NaN"), scalar("1"), Rounding(0), false},
		"a number for infinity":   {scalar("1"), scalar("+Inf"), Rounding(0), false},
		"the other zero":          {scalar("-0"), scalar("0"), series.SameBits, false},
		"small count, one off":    {scalar("101"), scalar("100"), Sketch, true},
		"small count, two off":    {scalar("102"), scalar("100"), Sketch, false},
		"fractional count":        {scalar("100.5"), scalar("100"), Sketch, false},
		"large count, 2% off":     {scalar("102000"), scalar("100000"), Sketch, true},
		"large count, 4% off":     {scalar("104000"), scalar("100000"), Sketch, false},
	} {
		if err := Diff(mustDecode(t, c.got), mustDecode(t, c.want), c.near); (err == nil) != c.same {
			t.Errorf("%s: difference %v, want same = %v", name, err, c.same)
		}
	}
}

func mustDecode(t *testing.T, data string) Answer {
	t.Helper()
	answer, err := Decode([]byte(`{"status":"success","data":` + data + `}`))
	if err != nil {
		t.Fatalf("%s: %v", data, err)
	}
	return answer
}
