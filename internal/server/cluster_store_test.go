package server

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/internal/bucket"
)

// manyHosts are enough to have some in every shard.
const manyHosts = 40

func (s *instance) writeHosts(samples []prompb.Sample) {
	s.t.Helper()
	var entries []prompb.TimeSeries
	for host := range manyHosts {
		entries = append(entries, series(samples, "__name__", "load", "host", fmt.Sprint(host)))
	}
	s.write(entries...)
}

func (c *site) startTwo() (first, second *instance) {
	first, second = c.start(""), c.start("")
	awaitBalance(first, second)
	return first, second
}

// failDirectory has the bucket refuse to change what a shard consists of.
func (c *site) failDirectory(shard int) (mend func()) {
	mem := c.bucket.(*bucket.Mem)
	mem.Intercept(func(method, key string, run func() error) error {
		if method == "PutIf" && key == fmt.Sprintf("shards/%d/directory", shard) {
			return errors.New("the bucket is out of order")
		}
		return run()
	})
	return func() { mem.Intercept(nil) }
}

func TestNothingAnswersOrDeletesWithoutAllShards(t *testing.T) {
	t.Parallel()
	c := newSite(t)
	s := c.start("")
	s.writeHosts(samples(longAgo, 1))
	s.shutDown()
	mend := c.failDirectory(0)
	s = c.start("")
	s.awaitMetric(fmt.Sprint("rollcall_cluster_shards_owned ", testShards-1))

	var asking sync.WaitGroup
	for _, request := range []string{
		"GET /api/v1/query?query=load", "GET /api/v1/labels", "GET /api/v1/label/host/values", "GET /api/v1/series?match[]=load",
		"GET /api/v1/query_exemplars?query=load", "GET /api/v1/metadata", "GET /api/v1/status/tsdb",
		"GET /v1/rollups", "GET /v1/rollups/stream", "GET /v1/partitions", "GET /v1/partitions?wait_until_sealed=1", "GET /v1/imports",
		"POST /v1/admin/dry-run", "POST /v1/admin/compact", "POST /v1/admin/delete?match[]=load", "POST /v1/admin/accept-damage?shard=0&id=1",
		"POST /api/v1/admin/tsdb/delete_series?match[]=load", "POST /api/v1/admin/tsdb/clean_tombstones",
	} {
		method, path, _ := strings.Cut(request, " ")
		asking.Go(func() {
			s.send(method, path, nil, "Authorization", "Bearer "+s.token()).expect(http.StatusServiceUnavailable, "shard 0")
		})
	}
	export := must(pb.NewExportServiceClient(s.stockConn()).Export(t.Context(), &pb.ExportRequest{Match: []string{"load"}}))
	if _, err := export.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("an export gives %v", err)
	}
	asking.Wait()
	s.send(http.MethodGet, "/v1/status", nil).expect(http.StatusOK, `"asked":true`)

	mend()
	awaitBalance(s)
	s.expectTable("count(load)", at(longAgo), table{"{}": fmt.Sprint(manyHosts)})
}

func TestTheStatusNamesEachShardsOwner(t *testing.T) {
	t.Parallel()
	first, second := newSite(t).startTwo()
	var shards []uint32
	for _, s := range []*instance{first, second} {
		nodes := must(pb.NewStatusServiceClient(s.stockConn()).GetStatus(t.Context(), &pb.GetStatusRequest{})).GetCluster().GetNodes()
		if len(nodes) != 2 || nodes[0].GetAsked() == nodes[1].GetAsked() || nodes[0].GetAddress() >= nodes[1].GetAddress() {
			t.Fatalf("the nodes are %v", nodes)
		}
		shards = append(shards, nodes[slices.IndexFunc(nodes, (*pb.ClusterNode).GetAsked)].GetShards()...)
	}
	if slices.Sort(shards); !slices.Equal(shards, []uint32{0, 1, 2, 3}) {
		t.Errorf("together they have the shards %v", shards)
	}
}

func TestAClusterRefusesBackups(t *testing.T) {
	t.Parallel()
	s := newSite(t).start("")
	asAdmin := metadata.AppendToOutgoingContext(t.Context(), bearer(s.token())...)
	_, err := must(pb.NewBackupServiceClient(s.stockConn()).Backup(asAdmin, &pb.BackupRequest{})).Recv()
	if status.Code(err) != codes.FailedPrecondition || !strings.Contains(err.Error(), "rollcall export") {
		t.Errorf("got %v", err)
	}
}

func TestADeletionThatFailsMidwaySaysSoAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	c := newSite(t)
	first, second := c.startTwo()
	first.writeHosts(samples(longAgo, 1))
	mend := c.failDirectory(testShards - 1)
	first.adminDelete(`{"match":["load"]}`).expect(http.StatusServiceUnavailable, "only some shards, so run it again")
	mend()
	second.adminDelete(`{"match":["load"]}`).expect(http.StatusOK)
	first.get("series", "match[]", "load").expectData("[]")
}

func TestAnImportThatFailsMidwayHasNoReceipt(t *testing.T) {
	t.Parallel()
	c := newSite(t)
	first, second := c.startTwo()
	file := []byte("timestamp,page\n")
	for page := range manyHosts {
		file = fmt.Appendf(file, "%d,%d\n", longAgo.Unix(), page)
	}
	mend := c.failDirectory(testShards - 1)
	first.send(http.MethodPost, "/v1/imports?metric=views&name=views.csv", file).expect(http.StatusServiceUnavailable, "only some shards")
	mend()
	first.send(http.MethodGet, "/v1/imports", nil).expect(http.StatusOK, `"imports":[]`)

	second.send(http.MethodPost, "/v1/imports?metric=views&name=views.csv", file).expect(http.StatusOK)
	first.send(http.MethodGet, "/v1/imports", nil).expect(http.StatusOK, `"name":"views.csv"`)
	first.expectTable("sum(count_over_time(views[1h]))", hoursAfter(longAgo, 1), table{"{}": fmt.Sprint(manyHosts)})
}

func TestAWaitForASealOutlastsAHandover(t *testing.T) {
	t.Parallel()
	c := newSite(t)
	first := c.start("")
	awaitBalance(first)
	// An hour that is yet to end is not sealed by a handover, so only the timeout can end this wait.
	var waiting sync.WaitGroup
	defer waiting.Wait()
	waiting.Go(func() {
		first.send(http.MethodGet, "/v1/partitions?timeout=4s&wait_until_sealed="+seconds(time.Now()), nil).expect(http.StatusServiceUnavailable, "not sealed yet")
	})
	awaitBalance(first, c.start(""))
}

func TestAnExportThatLosesAShardIsBrokenOff(t *testing.T) {
	t.Parallel()
	first, second := newSite(t).startTwo()
	// It is more than the buffers between the owners and the client hold.
	for day := range 4 {
		first.writeHosts(scrapes(longAgo.AddDate(0, 0, day), 2*time.Hour, time.Second, fixed(1)))
	}
	export := must(pb.NewExportServiceClient(first.stockConn()).Export(t.Context(), &pb.ExportRequest{Match: []string{"load"}}))
	_, err := export.Recv()
	second.shutDown()
	for err == nil {
		_, err = export.Recv()
	}
	if status.Code(err) != codes.Unavailable {
		t.Errorf("the export ends with %v", err)
	}
}

func TestDamageInTheBucketIsWarnedOfUntilItIsAccepted(t *testing.T) {
	t.Parallel()
	c := newSite(t)
	s := c.start("")
	s.writeHosts(scrapes(longAgo, 2*time.Hour, time.Minute, func(elapsed float64) float64 { return elapsed }))
	s.compact()
	s.shutDown()
	const files = "shards/2/files/"
	for name := range must(c.bucket.List(t.Context(), files)) {
		if strings.HasSuffix(name, ".raw") {
			data := must(io.ReadAll(must(c.bucket.Read(t.Context(), files+name, 0, bucket.ToEnd))))
			data[3] ^= 1
			if err := c.bucket.Put(t.Context(), files+name, bytes.NewReader(data), int64(len(data))); err != nil {
				t.Fatal(err)
			}
		}
	}
	first, second := c.startTwo()
	for _, s := range []*instance{first, second} {
		s.get("query", "query", "load[30d]").expect(http.StatusOK, gapWarning)
		s.get("query_exemplars", "query", "load").expect(http.StatusOK, gapWarning)
		s.send(http.MethodGet, "/v1/rollups", nil).expect(http.StatusInternalServerError, gapWarning)
	}
	aside := first.partitions().GetSetAside()
	if len(aside) != 1 || aside[0].GetShard() != 2 {
		t.Fatalf("set aside are %v", aside)
	}
	id := fmt.Sprint(aside[0].GetId())
	first.acceptDamage("id", id).expect(http.StatusBadRequest, "shard")
	first.acceptDamage("id", id, "shard", "4").expect(http.StatusBadRequest, "shard")
	first.acceptDamage("id", id, "shard", "1").expect(http.StatusBadRequest, "no damage")
	first.acceptDamage("id", id, "shard", "2").expect(http.StatusOK)
	second.send(http.MethodGet, "/v1/rollups", nil).expect(http.StatusOK)

	first.shutDown()
	second.shutDown()
	s = c.start("")
	s.send(http.MethodGet, "/v1/rollups", nil).expect(http.StatusOK)
}
