package opentsdb

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/metadata"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const scollectorFacts = `[
	{"Metric":"os.net.bytes","Name":"rate","Value":"counter"},
	{"Tags":{"host":"web01"},"Name":"uname","Value":"Linux"},
	{"Metric":"os.net.bytes","Tags":{"iface":"eth0"},"Name":"speed","Value":1000},
	{"Metric":"os.net.bytes","Tags":{"iface":"eth0"},"Name":"desc","Value":"Traffic."},
	{"Metric":"os.net.bytes","Name":"unit","Value":"bytes"}]`

func describedIn(db *tsdb.DB) Descriptions {
	return func(context.Context) (map[string][]metadata.Metadata, error) { return db.Metadata(), nil }
}

func TestFactsOfAMetricBecomeItsMetadata(t *testing.T) {
	store := ingesttest.Open(t)
	h := MetadataHandler(store.Ingester, describedIn(store.DB))
	want := []metadata.Metadata{
		{Type: "counter", Unit: "bytes", Help: "Bytes moved."},
		{Type: "counter", Unit: "bytes", Help: "Traffic."},
	}
	ingesttest.WantResponse(t, post(h, "", "", scollectorFacts), 204, "")
	ingesttest.WantResponse(t, post(h, "", "gzip", ingesttest.Gzipped(scollectorFacts)), 204, "")
	ingesttest.WantResponse(t, post(h, "", "", `[{"metric":"os.net.bytes","name":"desc","value":"Bytes moved."}]`), 204, "")
	ingesttest.WantResponse(t, post(h, "", "", `[]`), 204, "")
	if got := store.DB.Metadata(); len(got) != 1 || !slices.Equal(got["os.net.bytes"], want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBadFactsAreRefused(t *testing.T) {
	store := ingesttest.Open(t)
	h := MetadataHandler(store.Ingester, describedIn(store.DB))
	for _, body := range []string{"", "{}", "[7]", `[{"Metric":7}]`, scollectorFacts + "]", strings.TrimSuffix(scollectorFacts, "]")} {
		ingesttest.WantResponse(t, post(h, "", "", body), 400, "JSON array of objects")
	}
	if got := store.DB.Metadata(); len(got) != 0 {
		t.Errorf("stored %v", got)
	}
	tooLong := `[{"Metric":"m","Name":"desc","Value":"` + strings.Repeat("x", ingest.MaxValueBytes+1) + `"},` + scollectorFacts[1:]
	ingesttest.WantResponse(t, post(h, "", "", tooLong), 400, "refused 1")
	if got := store.DB.Metadata(); len(got) != 1 || got["os.net.bytes"] == nil {
		t.Errorf("stored %v", got)
	}
	ingesttest.WantResponse(t, post(h, "?partial=ok", "", tooLong), 204, "")
}

func TestVersionHasEveryKeyOfOpenTSDB(t *testing.T) {
	var got map[string]string
	if err := json.Unmarshal(post(VersionHandler("v1.2.3", "0123456789", "2023-11-14T22:13:20Z"), "", "", "").Body.Bytes(), &got); err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{
		"version": "2.4.0", "rollcall_version": "v1.2.3", "full_revision": "0123456789", "short_revision": "0123456",
		"timestamp": "1700000000", "repo": "rollcall", "repo_status": "", "branch": "", "user": "", "host": "",
	} {
		if value, ok := got[key]; !ok || value != want {
			t.Errorf("%s: got %q, %v; want %q", key, value, ok, want)
		}
	}
}
