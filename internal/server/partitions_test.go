package server

import (
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
)

func (s *instance) partitions(parameters ...string) *rollcallv1.ListPartitionsResponse {
	s.t.Helper()
	var reply rollcallv1.ListPartitionsResponse
	if err := protojson.Unmarshal([]byte(s.send(http.MethodGet, "/v1/partitions?"+form(parameters...), nil).expect(http.StatusOK).body), &reply); err != nil {
		s.t.Fatal(err)
	}
	return &reply
}

func TestPartitionsFollowSamplesThroughTheirLife(t *testing.T) {
	s, end := start(t, ""), longAgo.Add(2*time.Hour)
	s.write(series(scrapes(longAgo, 2*time.Hour, time.Minute, fixed(1)), "__name__", "load"))
	got := s.partitions()
	if head := got.GetHead(); len(got.GetPartitions()) > 0 || head.GetSeries() != 1 || !head.GetFirst().AsTime().Equal(longAgo.Add(time.Minute)) ||
		!head.GetLast().AsTime().Equal(end) || !got.GetSealedThrough().AsTime().Equal(longAgo) {
		t.Errorf("as written: %v", got)
	}

	s.compact()
	got = s.partitions()
	p, rawFile := got.GetPartitions()[0], must(filepath.Glob(filepath.Join(s.opts.DataDir, "*.raw")))[0]
	if p.GetSamples() != 120 || p.GetRawBytes() != uint64(must(os.Stat(rawFile)).Size()) || p.GetRollupBytes() == 0 || p.GetRawExpiredThrough() != nil ||
		p.GetStart().AsTime().After(longAgo) || p.GetEnd().AsTime().Before(end) || got.GetHead().GetFirst() != nil || time.Since(got.GetSealedThrough().AsTime()) > 62*time.Minute {
		t.Errorf("sealed: %v", got)
	}

	s.roll()
	if p := s.partitions().GetPartitions()[0]; p.GetSamples() != 0 || p.GetRawExpiredThrough().AsTime().Before(end) {
		t.Errorf("rolled: %v", p)
	}

	s.shutDown()
	saveFile(t, must(filepath.Glob(filepath.Join(s.opts.DataDir, "*.roll")))[0], []byte("damaged"))
	s.launch(s.opts)
	if aside := s.partitions().GetSetAside(); len(aside) != 1 || aside[0].GetCause() == "" || !aside[0].GetLastLost().AsTime().Equal(end) {
		t.Errorf("damaged: %v", aside)
	}
}

func TestAWaitEndsWhenItsHourIsSealed(t *testing.T) {
	s, hour := start(t, ""), longAgo.Add(time.Hour)
	s.write(series(samples(longAgo.Add(time.Minute), 1), "__name__", "load"))
	s.partitions("wait_until_sealed", seconds(longAgo))
	for _, unsealed := range []time.Time{hour, time.Now()} {
		s.send(http.MethodGet, "/v1/partitions?timeout=50ms&wait_until_sealed="+seconds(unsealed), nil).expect(http.StatusServiceUnavailable, "not sealed yet")
	}
	s.send(http.MethodGet, "/v1/partitions?wait_until_sealed=2999-01-01T00:00:00Z", nil).expect(http.StatusBadRequest, "longest wait")

	var sealing sync.WaitGroup
	defer sealing.Wait()
	sealing.Go(func() { time.Sleep(100 * time.Millisecond); s.compact() })
	if got := s.partitions("waitUntilSealed", hour.Format(time.RFC3339), "timeout", "30s"); len(got.GetPartitions()) != 1 {
		t.Errorf("got %v", got)
	}
}
