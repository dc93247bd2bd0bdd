package server

import (
	"net/http"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
)

func (s *instance) status() *rollcallv1.GetStatusResponse {
	s.t.Helper()
	status := &rollcallv1.GetStatusResponse{}
	if err := protojson.Unmarshal([]byte(s.send(http.MethodGet, "/v1/status", nil).expect(http.StatusOK).body), status); err != nil {
		s.t.Fatal(err)
	}
	return status
}

func TestStatusHasTheRulesInForce(t *testing.T) {
	s := start(t, "rollups: [{match: replaced, kind: event}]")
	s.mustReload(`rollups:
  - {match: 'views{site="a"}', kind: event, unique: [user], drop: [referrer], id: event, exact: true}
  - {match: '{"http.requests"}', kind: counter, keep: [], granularity: 5m}
  - {match: revenue, kind: latest, version: revision}`)
	want := &rollcallv1.GetStatusResponse{}
	err := protojson.Unmarshal([]byte(`{"rules": [
		{"match": "views{site=\"a\"}", "kind": "event", "unique": ["user"], "drop": ["referrer"], "id": "event", "exact": true, "granularity": "60s"},
		{"match": "{__name__=\"http.requests\"}", "kind": "counter", "keep": [], "granularity": "300s"},
		{"match": "revenue", "kind": "latest", "version": "revision"}]}`), want)
	if got := s.status(); err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v\nwant %v (%v)", got, want, err)
	}
}
