package server

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-tsdb/rollcall/api"
)

var putPoint = []byte(`{"metric":"m","timestamp":1700000000,"value":1,"tags":{"a":"b"}}`)

func expectRefusal(t *testing.T, opts Options, cause string) {
	t.Helper()
	s, err := Start(t.Context(), opts)
	if err == nil {
		err = s.stop()
	}
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want a refusal with %q", err, cause)
	}
}

func TestEachPortNeedsItsOwnConsentToLeaveLoopback(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		opts := options(t, "")
		opts.Listen, opts.OpenTSDBAllowAnonymous = address, true
		expectRefusal(t, opts, "add --allow-anonymous")

		opts = options(t, "")
		opts.OpenTSDBListen, opts.AllowAnonymous = address, true
		expectRefusal(t, opts, "add --opentsdb-allow-anonymous")
	}
}

func TestASecondServerCannotTakeTheFolderOrAPort(t *testing.T) {
	s := start(t, "")
	expectRefusal(t, s.opts, "another server")
	opts := options(t, "")
	opts.OpenTSDBListen = s.OpenTSDBAddr()
	expectRefusal(t, opts, "--opentsdb-listen")
	s.send(http.MethodPost, "/api/put", putPoint).expect(http.StatusNoContent)
}

func TestAPageOnAnotherOriginCanNeitherReadNorWrite(t *testing.T) {
	s := start(t, "")
	for _, headers := range [][]string{
		{"Origin", "http://page.example"},
		{"Sec-Fetch-Site", "cross-site"},
		{"Host", "page.example", "Origin", "http://page.example"}, // DNS rebinding
	} {
		for _, target := range []string{"/api/put", "/api/v1/write", "/api/v1/events", "/v1/rollups", "/api/v1/read", "/v1/admin/compact", "/v1/admin/dry-run", "http://" + s.OpenTSDBAddr() + "/api/put"} {
			s.send(http.MethodPost, target, putPoint, headers...).expect(http.StatusForbidden)
		}
		s.send(http.MethodGet, "/api/v1/labels", nil, headers...).expect(http.StatusForbidden)
	}
	// After rebinding a page may choose the method, and so look like a sender of lines.
	for _, method := range []string{"POST", "patch"} {
		s.converse(method + " / HTTP/1.1\r\nHost: page.example\r\nContent-Length: 24\r\n\r\n\nput m 1700000000 1 a=b\n")
	}
	s.get("labels").expectData(`[]`)
}

func TestTheOpenTSDBPortServesOnlyPuts(t *testing.T) {
	s := start(t, "")
	port := "http://" + s.OpenTSDBAddr()
	s.send(http.MethodPost, port+"/api/put", putPoint).expect(http.StatusNoContent)
	for _, path := range []string{"/api/v1/labels", "/api/v1/write", "/v1/admin/compact", "/metrics", "/debug/pprof/"} {
		s.send(http.MethodPost, port+path, nil, "Authorization", "Bearer "+s.token()).expect(http.StatusNotFound)
	}
	s.get("series", "match[]", "m").expectData(`[{"__name__":"m","a":"b"}]`)
}

func TestTheAdminTokenIsPrivateLastingAndNeeded(t *testing.T) {
	s := start(t, "")
	file, token := filepath.Join(s.opts.DataDir, "admin.token"), s.token()
	if mode := must(os.Stat(file)).Mode(); mode != 0o600 {
		t.Errorf("admin.token has mode %v", mode)
	}
	s.compact()
	s.restart()
	for path, method := range map[string]string{"/v1/admin/compact?expire=now": http.MethodPost, "/debug/pprof/heap": http.MethodGet} {
		s.send(method, path, nil).expect(http.StatusUnauthorized, "admin.token")
		s.send(method, path, nil, "Authorization", "Bearer wrong").expect(http.StatusUnauthorized)
		s.send(method, path, nil, "Authorization", "Bearer "+token).expect(http.StatusOK)
		s.send(method, "http://anyone:"+token+"@"+s.Addr()+path, nil).expect(http.StatusOK)
	}
	s.send(http.MethodPost, "/v1/admin/compact?expire=soon", nil, "Authorization", "Bearer "+token).expect(http.StatusBadRequest, "expire")

	s.shutDown()
	if err := os.Truncate(file, 0); err != nil {
		t.Fatal(err)
	}
	expectRefusal(t, s.opts, "admin.token is empty")
}

func TestAStartingServerIsHealthyButNotReady(t *testing.T) {
	for path, want := range map[string]int{"/-/healthy": 200, "/-/ready": 503, "/api/v1/write": 503} {
		w := httptest.NewRecorder()
		api.StartingHandler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		if w.Code != want {
			t.Errorf("%s: got %d, want %d", path, w.Code, want)
		}
	}
}
