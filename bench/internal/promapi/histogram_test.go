package promapi

import (
	"strings"
	"testing"
)

func TestEachPartOfAHistogramIsCompared(t *testing.T) {
	const body = `{"status":"success","data":{"resultType":"matrix","result":[{"metric":{"a":"b"},"histograms":[
		[15,{"count":"7","sum":"2.5","buckets":[[0,"0.5","1","3"],[0,"1","2","4"]]}]]}]}}`
	decode := func(text string) Answer {
		answer, err := Decode([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return answer
	}
	want := decode(body)
	if err := Diff(decode(body), want, Rounding(0)); err != nil {
		t.Fatal(err)
	}
	for _, part := range []string{`15`, `7`, `2.5`, `0.5`, `4`} {
		if Diff(decode(strings.Replace(body, part, "9", 1)), want, Rounding(0)) == nil {
			t.Errorf("a change of %s went unnoticed", part)
		}
	}
}
