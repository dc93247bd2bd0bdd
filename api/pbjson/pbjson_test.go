package pbjson

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func expectSpelledLike[T any](t *testing.T, value T, message proto.Message) {
	t.Helper()
	want, err := protojson.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	var read T
	if err := Decode(strings.NewReader(string(want)), &read); err != nil {
		t.Fatal(err)
	}
	for _, v := range []T{value, read} {
		if got, err := json.Marshal(v); string(got) != string(want) {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
}

func TestValuesAreSpelledAsProtojsonSpellsThem(t *testing.T) {
	for _, v := range []float64{0, math.Copysign(0, -1), 3, 0.1, 1e-7, 1e21, math.MaxFloat64, math.NaN(), math.Inf(1), math.Inf(-1)} {
		expectSpelledLike(t, Double(v), wrapperspb.Double(v))
	}
	for _, d := range []time.Duration{0, 250 * time.Millisecond, time.Minute, 100 * 365 * 24 * time.Hour} {
		expectSpelledLike(t, Duration(d), durationpb.New(d))
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		``:              "got nothing",
		`{}{}`:          "there is more",
		`{"x":1}`:       `unknown field "x"`,
		`{"v":"many"}`:  `"many" is not a number`,
		`{"d":"-1s"}`:   `"-1s" is not a duration`,
		`{"d":"1 day"}`: `"1 day" is not a duration`,
	} {
		var dst struct {
			V Double
			D Duration
		}
		if err := Decode(strings.NewReader(text), &dst); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
