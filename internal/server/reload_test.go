package server

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/internal/config"
)

func (s *instance) reloadText(configuration string) error {
	return s.Reload(must(config.Parse([]byte(configuration))))
}

func (s *instance) mustReload(configuration string) {
	s.t.Helper()
	if err := s.reloadText(configuration); err != nil {
		s.t.Fatal(err)
	}
}

func (s *instance) expectReloadGauge(value string) {
	s.t.Helper()
	s.send(http.MethodGet, "/metrics", nil).expect(http.StatusOK, "\nrollcall_config_last_reload_successful "+value+"\n")
}

// keySetting writes a secret to a new file, and returns the line that names it.
func keySetting(t *testing.T, secret string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "shared.key")
	if err := os.WriteFile(path, []byte(secret), 0o600); err != nil {
		t.Fatal(err)
	}
	return "sketch_key_file: " + strconv.Quote(path) + "\n"
}

func TestAReloadedRuleAppliesToKnownSeries(t *testing.T) {
	s := start(t, "")
	visit := func(minute int) {
		s.write(series(samples(longAgo.Add(time.Duration(minute)*time.Minute), 1), "__name__", "visits", "user", "ann"))
	}
	visit(1)
	s.mustReload("rollups: [{match: visits, kind: event, unique: [user]}]")
	visit(2)
	visit(3)
	s.mustReload("")
	visit(4)
	s.expectTable(`count_over_time(visits[1h])`, hoursAfter(longAgo, 1), table{`{user="ann"}`: "2", "{}": "2"})
	s.expectTable(`unique_count(visits[1h], "user")`, hoursAfter(longAgo, 1), table{"{}": "1"})
}

func TestAReloadAppliesRetentionReplicasAndQuerySettings(t *testing.T) {
	s, now := start(t, ""), time.Now().Truncate(time.Second)
	old := series(samples(longAgo, 1), "__name__", "old")
	s.write(old)
	s.expectTable(`sum(old)`, at(longAgo.Add(time.Hour)), table{})

	s.mustReload("query: {lookback: 2h}\nretention: {raw: 1d}\nreplicas: {label: replica}")
	s.compact() // which deletes nothing within the grace
	s.expectTable(`sum(old)`, at(longAgo.Add(time.Hour)), table{"{}": "1"})
	s.tryWrite(old).expect(http.StatusBadRequest, "retention")
	for _, replica := range []string{"a", "b"} {
		s.write(series(samples(now, 1), "__name__", "up", "job", "db", "replica", replica))
	}
	s.expectTable(`up{replica="b"}`, at(now), table{`up{job="db"}`: "1"})
}

func TestAReloadAppliesLimits(t *testing.T) {
	const rule = "rollups: [{match: orders, kind: event, id: order}]\n"
	s := start(t, rule+"limits: {remembered_ids: 3}")
	order := func(id int) response {
		return s.send(http.MethodPost, "/api/v1/events?metric=orders", []byte(`{"order":"`+strconv.Itoa(id)+`"}`))
	}
	for id := range 3 {
		order(id)
	}
	order(3).expect(http.StatusServiceUnavailable, "limits.remembered_ids")
	s.mustReload(rule + "limits: {remembered_ids: 100}")
	order(3)
	s.expectTable(`count_over_time(orders[1h])`, at(time.Now().Truncate(time.Second).Add(time.Second)), table{"{}": "4"})
}

func TestAReloadCannotChangeTheSketchKey(t *testing.T) {
	const secret, rule = "the secret of this store", "rollups: [{match: visits, kind: event, unique: [user]}]\n"
	s := start(t, keySetting(t, secret))
	s.expectReloadGauge("1")
	for _, c := range []struct{ setting, cause string }{
		{keySetting(t, "the secret of another store"), "the one in use is"},
		{keySetting(t, "short"), "shared.key"},
		{"", "cannot be removed"},
	} {
		if err := s.reloadText(rule + c.setting); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: got %v, want %q", c.setting, err, c.cause)
		}
		s.expectReloadGauge("0")
	}
	s.write(series(samples(longAgo, 1), "__name__", "visits", "user", "ann"))
	s.get("labels").expectData(`["__name__","user"]`)

	s.mustReload(keySetting(t, secret+"\n"))
	s.expectReloadGauge("1")
	s.shutDown()
	if err := s.reloadText(keySetting(t, secret)); err == nil {
		t.Error("a stopped server was reloaded")
	}
}

func TestReloadsLoseNoWrites(t *testing.T) {
	const writes = 60
	s := start(t, "")
	var wg sync.WaitGroup
	wg.Go(func() {
		for i := range writes {
			if err := s.reloadText([]string{"", "rollups: [{match: visits, kind: event, unique: [user]}]\nquery: {timeout: 1m}"}[i%2]); err != nil {
				t.Error(err)
			}
			s.get("query", "query", "visits").expect(http.StatusOK)
		}
	})
	for i := range writes {
		s.write(series(samples(longAgo.Add(time.Duration(i+1)*time.Second), 1), "__name__", "visits", "user", "ann"))
	}
	wg.Wait()
	s.expectTable(`sum(count_over_time(visits[1h]))`, hoursAfter(longAgo, 1), table{"{}": strconv.Itoa(writes)})
}
