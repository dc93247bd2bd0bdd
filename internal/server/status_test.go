package server

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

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

func TestStatusHasTheLastRefusalsOfEachFormat(t *testing.T) {
	s := start(t, "rollups: [{match: views, kind: event, unique: [user]}]")
	s.send(http.MethodPost, "/api/v1/write", []byte("\xff not snappy")).expect(http.StatusBadRequest)
	nextWeek := time.Now().AddDate(0, 0, 7).Unix()
	refuse := func(page rune) {
		point := fmt.Appendf(nil, `{"metric":"views","timestamp":%d,"value":1,"tags":{"page":"%c","user":"sesame"}}`, nextWeek, page)
		s.send(http.MethodPost, "/api/put", point).expect(http.StatusBadRequest)
	}
	for page := 'a'; page <= 'z'; page++ {
		refuse(page)
	}
	nextWeek++
	refuse('m')

	got := s.status().GetRefusals()
	if len(got) != 21 || strings.Contains(fmt.Sprint(got), "sesame") {
		t.Fatalf("got %v, want 20 of one format and 1 of another, with no folded value", got)
	}
	for place, want := range map[int]struct {
		protocol, reason string
		writes, samples  int64
	}{
		0:  {"opentsdb_http", `page="m"`, 2, 2},
		1:  {"opentsdb_http", `page="z"`, 1, 1},
		19: {"opentsdb_http", `page="g"`, 1, 1},
		20: {"remote_write", "malformed", 1, 0},
	} {
		r := got[place]
		if r.GetProtocol() != want.protocol || r.GetWrites() != want.writes || r.GetSamples() != want.samples || !strings.Contains(r.GetReasons()[0], want.reason) {
			t.Errorf("refusal %d is %v, want %+v", place, r, want)
		}
	}
}
