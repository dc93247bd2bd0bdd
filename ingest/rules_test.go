package ingest

import (
	"slices"
	"testing"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

func TestEventHasOneHashForEachSketch(t *testing.T) {
	key := downsample.NewKey()
	r := &compileRules([]downsample.Rule{{Kind: downsample.KindEvent, Unique: []string{"user", downsample.ValueLabel, "Device"}}})[0]
	var ls Labels
	ls.AddMetricName([]byte("views"))
	ls.Add([]byte("user"), []byte("alice"))
	e := event{key: &key}
	e.fold(r, ls)
	for _, v := range []float64{1, 2} {
		// In the order of the fold: Device, __value__, user.
		if got, want := e.hashesFor(v), []uint64{0, key.HashFloat(v), key.Hash([]byte("alice"))}; !slices.Equal(got, want) {
			t.Errorf("value %v: got %x, want %x", v, got, want)
		}
	}
}
