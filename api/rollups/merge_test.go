package rollups

import (
	"encoding/base64"
	"fmt"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

func readJSON(text []byte, key *downsample.Key, add RowFunc) error {
	var document rollcallv1.Rollups
	if err := protojson.Unmarshal(text, &document); err != nil {
		return err
	}
	return Read(&document, key, add)
}

func FuzzRowsThatAreReadCanBeStored(f *testing.F) {
	var key downsample.Key
	var hll downsample.Sketch
	hll.Add(key.Hash([]byte("ann")))
	for _, exact := range []bool{false, true} {
		seed := fmt.Appendf(nil, `{"keyId":%q,"series":[{"labels":{"__name__":"visits"},"fold":{"kind":"event","unique":["user"],"exact":%v},
			"rows":[{"start":"2015-03-24T14:00:00Z","end":"2015-03-24T15:00:00Z","count":1,"sum":"NaN","sketches":{"user":{"hll":%q,"hashes":"AAAAAAAAAAE="}}}]}]}`,
			key.ID(), exact, base64.StdEncoding.EncodeToString(hll.AppendLibraryForm(nil)))
		if err := readJSON(seed, &key, func(ingest.Labels, *downsample.Fold, tsdb.Row) {}); err != nil {
			f.Fatal(err)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		_ = readJSON(text, &key, func(_ ingest.Labels, fold *downsample.Fold, r tsdb.Row) {
			if _, err := downsample.ParseFold(fold.String()); err != nil {
				t.Fatal(err)
			}
			if _, err := describeRow(r, fold); err != nil {
				t.Fatal(err)
			}
			if r.End-r.Start != fold.Granularity || r.Start%fold.Granularity != 0 || !(r.Count >= 1) {
				t.Fatalf("accepted %+v for %s", r, fold)
			}
		})
	})
}
