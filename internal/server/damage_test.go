package server

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"google.golang.org/grpc/metadata"

	pb "github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/internal/backup"
)

const gapWarning = "may be missing"

// startDamaged starts a server with one block, of which it has yet to read the flipped
// byte. A negative offset counts from the file's end.
func startDamaged(t *testing.T, suffix string, offset int) *instance {
	t.Helper()
	s := start(t, "")
	s.write(series(scrapes(longAgo, 2*time.Hour, time.Minute, func(elapsed float64) float64 { return elapsed }), "__name__", "load"))
	s.compact()
	s.shutDown()
	name := must(filepath.Glob(filepath.Join(s.opts.DataDir, "*"+suffix)))[0]
	data := must(os.ReadFile(name))
	data[(len(data)+offset)%len(data)] ^= 1
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
	s.launch(s.opts)
	return s
}

func TestTheReadThatFindsDamageAnswersWithAWarning(t *testing.T) {
	const inIndex, inPage = -30, 3
	when := seconds(longAgo.Add(time.Hour))
	for _, query := range []string{"load", "load[1h]", "quantile_over_time(0.5, load[1h])"} {
		startDamaged(t, ".raw", inPage).get("query", "query", query, "time", when).expect(http.StatusOK, gapWarning)
	}
	for _, request := range [][]string{{"labels"}, {"label/__name__/values"}, {"series", "match[]", "load"}, {"query_exemplars", "query", "load"}} {
		startDamaged(t, ".roll", inIndex).get(request[0], request[1:]...).expect(http.StatusOK, gapWarning)
	}
	startDamaged(t, ".roll", inIndex).get("status/tsdb").expect(http.StatusOK)
	startDamaged(t, ".roll", inIndex).adminDelete(`{"match":["load"]}`).expect(http.StatusOK)

	export := pb.NewExportServiceClient(startDamaged(t, ".roll", inIndex).stockConn())
	first, err := must(export.Export(t.Context(), &pb.ExportRequest{Match: []string{"load"}})).Recv()
	if warnings := first.GetSurvey().GetWarnings(); len(warnings) != 1 {
		t.Errorf("an export gives %q, %v", warnings, err)
	}
}

func TestReadsThatCannotWarnFailOverLostData(t *testing.T) {
	s := startDamaged(t, ".raw", 3)
	s.get("query", "query", "load[30d]")
	s.send(http.MethodGet, "/v1/rollups", nil).expect(http.StatusInternalServerError, gapWarning)
	s.send(http.MethodGet, "/v1/rollups?start="+longAgo.Add(48*time.Hour).Format(time.RFC3339), nil).expect(http.StatusOK)
	for _, form := range []prompb.ReadRequest_ResponseType{prompb.ReadRequest_SAMPLES, prompb.ReadRequest_STREAMED_XOR_CHUNKS} {
		if _, err := s.read(form, selecting("load", 0, time.Now().UnixMilli())); err == nil || !strings.Contains(err.Error(), gapWarning) {
			t.Errorf("%v over the loss gives %v", form, err)
		}
		if _, err := s.read(form, selecting("load", 0, longAgo.UnixMilli()-1)); err != nil && !errors.Is(err, io.EOF) {
			t.Errorf("%v before the loss gives %v", form, err)
		}
	}
}

func (s *instance) acceptDamage(parameters ...string) response {
	s.t.Helper()
	return s.send(http.MethodPost, "/v1/admin/accept-damage?"+form(parameters...), nil, "Authorization", "Bearer "+s.token())
}

func TestAcceptingDamageEndsItsWarningsAndFreesItsFiles(t *testing.T) {
	s := startDamaged(t, ".raw", 3)
	damaged := must(filepath.Glob(filepath.Join(s.opts.DataDir, "*.raw")))[0]
	s.get("query", "query", "load[30d]").expect(http.StatusOK, gapWarning)
	id := fmt.Sprint(s.partitions().GetSetAside()[0].GetId())
	s.send(http.MethodPost, "/v1/admin/accept-damage?id="+id, nil).expect(http.StatusUnauthorized)
	s.acceptDamage("id", id+"0").expect(http.StatusBadRequest, "no damage")
	s.acceptDamage("id", id, "shard", "1").expect(http.StatusBadRequest, "shard")
	s.send(http.MethodGet, "/v1/rollups", nil).expect(http.StatusInternalServerError, "accept-damage")

	s.acceptDamage("id", id).expect(http.StatusOK)
	s.inEveryState(func() {
		s.send(http.MethodGet, "/v1/rollups", nil).expect(http.StatusOK)
		s.acceptDamage("id", id).expect(http.StatusBadRequest, "no damage")
	})
	if _, err := os.Stat(damaged); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the damaged file is still there: %v", err)
	}
}

func TestABackupMendsTheDamageThatItFinds(t *testing.T) {
	for suffix, gaps := range map[string]int{".roll": 0, ".raw": 1} {
		s := startDamaged(t, suffix, 3)
		source := backup.FromServer(pb.NewBackupServiceClient(s.stockConn()))
		b, _, err := must(backup.Open(t.TempDir(), "")).Take(metadata.AppendToOutgoingContext(t.Context(), bearer(s.token())...), source)
		if err != nil || len(b.Gaps) != gaps {
			t.Errorf("after damage to %s: got %+v, %v; want %d gaps", suffix, b, err, gaps)
		}
	}
}

func TestABackupReportsNoLossWhereDamageWasMended(t *testing.T) {
	s := startDamaged(t, ".roll", 3)
	s.get("query", "query", "sum_over_time(load[30d])")
	s.compact()
	source := backup.FromServer(pb.NewBackupServiceClient(s.stockConn()))
	b, _, err := must(backup.Open(t.TempDir(), "")).Take(metadata.AppendToOutgoingContext(t.Context(), bearer(s.token())...), source)
	if err != nil || len(b.Gaps) > 0 {
		t.Errorf("got %v, %v", b, err)
	}
}
