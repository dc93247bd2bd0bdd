package main

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang/snappy"
	"github.com/parquet-go/parquet-go"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/internal/bucket"
	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/natstest"
	"github.com/rollcall-tsdb/rollcall/internal/config"
	"github.com/rollcall-tsdb/rollcall/internal/export"
)

var clusterSeed = flag.Uint64("cluster-seed", 0, "the seed of what is written to a cluster and to one node beside it; 0 is a random one")

const (
	everything = `{__name__=~".+"}`
	pairRules  = roundTripRules + `  - {match: clicks, kind: event, unique: [user], id: id}
replicas: {label: replica}
`
)

// A pair is one node and a cluster, which are told the same and must answer the same.
type pair struct {
	*testing.T
	*rand.Rand
	one   *store
	nodes []*store
	// cluster is the nodes' part of the configuration.
	cluster string
	// All data lies from one to the other.
	from, to int64
}

func newPair(t *testing.T) *pair {
	seed := cmp.Or(*clusterSeed, rand.Uint64())
	t.Logf("-cluster-seed %d", seed)
	now := time.Now().UnixMilli()
	p := &pair{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), from: now - 3*day, to: now}
	p.one = openStore(t, t.TempDir(), pairRules)
	p.cluster = fmt.Sprintf("cluster: {nats: %q, bucket: 's3://any', replicas: 1, shards: 6}\n", natstest.Start(t))
	shared := bucket.NewMem()
	for range 3 {
		p.nodes = append(p.nodes, openNode(t, t.TempDir(), p.cluster+p.sharedKey()+pairRules, shared))
	}
	for _, s := range p.nodes {
		for deadline := time.Now().Add(time.Minute); !strings.Contains(s.call(http.MethodGet, "/metrics", ""), "\nrollcall_cluster_shards_owned 2\n"); {
			if time.Sleep(20 * time.Millisecond); time.Now().After(deadline) {
				t.Fatal("the nodes never had two shards each")
			}
		}
	}
	return p
}

func (p *pair) sharedKey() string {
	return "sketch_key_file: " + filepath.Join(p.one.data, "sketch.key") + "\n"
}

func (p *pair) anyNode() *store { return p.nodes[p.IntN(len(p.nodes))] }

func (p *pair) reload(settings string) {
	load := func(s *store, settings string) {
		parsed, err := config.Parse([]byte(p.sharedKey() + settings))
		check(p.T, err)
		check(p.T, s.Reload(parsed))
	}
	load(p.one, settings)
	for _, s := range p.nodes {
		load(s, p.cluster+settings)
	}
}

// same does something to the one node and to any of the cluster's, and returns the outcome that they agree on.
func (p *pair) same(what string, do func(*store) string) string {
	p.Helper()
	want, got := do(p.one), do(p.anyNode())
	if got != want {
		i := 0
		for i < min(len(got), len(want)) && got[i] == want[i] {
			i++
		}
		i = max(0, i-200)
		p.Errorf("%s, from byte %d:\ncluster  %.500q\none node %.500q", what, i, got[i:], want[i:])
	}
	return want
}

// call makes a request as an admin, and returns the status and the body. Headers are names and values in turn.
func (s *store) call(method, path, body string, headers ...string) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	check(s.t, err)
	request.Header.Set("Authorization", "Bearer "+strings.TrimPrefix(s.asAdmin(), "--token="))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	reply, err := http.DefaultClient.Do(request)
	check(s.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	check(s.t, err)
	return fmt.Sprintf("%d %s", reply.StatusCode, text)
}

// read gets a message of our own API.
func (s *store) read(path string, message proto.Message) {
	s.t.Helper()
	answer := s.call(http.MethodGet, path, "")
	if err := protojson.Unmarshal([]byte(strings.TrimPrefix(answer, "200 ")), message); err != nil {
		s.t.Fatalf("%s: %s", path, answer)
	}
}

// expect sends a request to both. Their answer must have a status, so that two failures do not pass for agreement.
func (p *pair) expect(status int, method, path, body string, headers ...string) string {
	p.Helper()
	answer := p.same(method+" "+path, func(s *store) string { return s.call(method, path, body, headers...) })
	text, ok := strings.CutPrefix(answer, fmt.Sprint(status, " "))
	if !ok {
		p.Errorf("%s %s: got %.500s, want %d", method, path, answer, status)
	}
	return text
}

func (p *pair) get(status int, path string, namesAndValues ...string) string {
	p.Helper()
	parameters := url.Values{}
	for i := 0; i < len(namesAndValues); i += 2 {
		parameters.Add(namesAndValues[i], namesAndValues[i+1])
	}
	return p.expect(status, http.MethodGet, path+"?"+parameters.Encode(), "")
}

// command runs a client as an admin.
func (p *pair) command(args ...string) string {
	p.Helper()
	return p.same(fmt.Sprint(args), func(s *store) string {
		stdout, stderr, err := s.run(strings.Join(append(args, s.asAdmin()), " "))
		if err != nil {
			p.Errorf("%s: %v: %s", args, err, stderr)
		}
		return stdout + stderr
	})
}

// write sends data of every kind in every way, with enough series to reach every shard.
func (p *pair) write(from, to int64) {
	seed := p.Uint64()
	for _, s := range []*store{p.one, p.anyNode()} {
		h := historian{Rand: rand.New(rand.NewPCG(seed, 0)), store: s, symbols: writev2.NewSymbolTable()}
		h.writeAll(from, to)
	}
	var points []string
	for i := range 200 {
		points = append(points, fmt.Sprintf(`{"metric":"disk.used","timestamp":%d,"value":%d,"tags":{"host":"h%d","code":"%d"}}`, from+p.Int64N(to-from), p.IntN(1000), i%50, i%50*10))
	}
	p.expect(http.StatusNoContent, http.MethodPost, "/api/put", "["+strings.Join(points, ",")+"]")
	for _, replica := range []string{"a", "b"} {
		point := fmt.Sprintf(`{"metric":"up","timestamp":%d,"value":%d,"tags":{"job":"j","replica":%q}}`, to, p.IntN(1000), replica)
		p.expect(http.StatusNoContent, http.MethodPost, "/api/put", point)
	}
	// Both are sent again, mostly to another node, and must count once.
	clicks, key := p.events(from, to), fmt.Sprint(p.Uint64())
	for range 2 {
		p.expect(http.StatusNoContent, http.MethodPost, "/api/v1/events?metric=clicks", clicks)
		p.expect(http.StatusNoContent, http.MethodPost, "/api/v1/events?metric=visits", clicks, "Idempotency-Key", key)
	}
}

func (p *pair) events(from, to int64) string {
	var lines strings.Builder
	for range 60 {
		fmt.Fprintf(&lines, `{"timestamp":%d,"id":"%d","page":"%d","user":"%d"}`+"\n", from+p.Int64N(to-from), p.IntN(400), p.IntN(20), p.IntN(80))
	}
	return lines.String()
}

func (p *pair) compare(state string) {
	p.Helper()
	expectSameAnswers(p.T, p.anyNode(), p.one, p.from, p.to)
	p.compareQueries()
	p.compareLookups()
	p.compareRollups()
	p.compareExports()
	p.compareRemoteReads()
	p.compareStorage()
	if p.Failed() {
		p.Fatalf("they differ %s", state)
	}
}

func (p *pair) compareQueries() {
	for _, query := range []string{
		`unique_count(clicks[3d], "user")`, `unique_count(clicks[3d], "user", "page")`, "sum(count_over_time(clicks[3d]))", "count(count_over_time(visits[3d]))",
		`sum(sum_over_time({"disk.used", __where__="100 <= code < 300"}[3d]))`, `sum_over_time(up{replica="b"}[3d])`,
	} {
		p.get(http.StatusOK, "/api/v1/query", "query", query, "time", fmt.Sprint(p.to/1000))
	}
	p.get(http.StatusOK, "/v1/query", "query", `sum(count_over_time({"disk.used"}[3d]))`, "time", fmt.Sprint(p.to/1000))
}

func (p *pair) compareLookups() {
	middle := fmt.Sprint((p.from + p.Int64N(p.to-p.from)) / 1000)
	p.get(http.StatusOK, "/api/v1/labels")
	p.get(http.StatusOK, "/api/v1/labels", "match[]", "load", "match[]", "clicks", "start", middle)
	p.get(http.StatusOK, "/api/v1/label/__name__/values")
	p.get(http.StatusOK, "/api/v1/label/host/values", "limit", "7", "end", middle)
	p.get(http.StatusOK, "/api/v1/series", "match[]", `{host=~"h1.*"}`, "match[]", "up")
	p.get(http.StatusOK, "/api/v1/query_exemplars", "query", `bytes_total{host=~"a|z"} + bytes_total`, "start", middle)
	p.get(http.StatusOK, "/api/v1/metadata", "limit_per_metric", "1")
	p.get(http.StatusOK, "/api/v1/status/tsdb", "limit", "4")
	p.get(http.StatusOK, "/api/v1/status/tsdb", "limit", "1000")
	p.get(http.StatusBadRequest, "/api/v1/series", "match[]", `visits{user="1"}`)
	expectText(p.T, p.expect(http.StatusOK, http.MethodPost, "/v1/admin/dry-run", `{
		"rules": [{"match": "{\"disk.used\"}", "unique": ["host"]}],
		"retentions": [{"match": "latency", "raw": "21600s"}]}`, "Content-Type", "application/json"), `"fate":"sketched"`, `"through":"`)
}

func (p *pair) compareRollups() {
	for _, resolution := range []string{"hour", "day", "fine"} {
		p.get(http.StatusOK, "/v1/rollups", "resolution", resolution)
	}
	middle := fmt.Sprint((p.from + p.Int64N(day)) / 1000)
	expectText(p.T, p.get(http.StatusOK, "/v1/rollups", "start", middle, "limit", fmt.Sprint(1+p.IntN(200))), `"truncated":true`)
	p.get(http.StatusOK, "/v1/rollups/stream", "match[]", `{page=~"1.*"}`, "match[]", "clicks", "end", middle)
	p.get(http.StatusBadRequest, "/v1/rollups", "match[]", `visits{user="1"}`)
}

func (p *pair) compareExports() {
	middle := fmt.Sprint((p.from + p.Int64N(day)) / 1000)
	for _, r := range []export.Request{
		{Format: "jsonl"}, {Format: "jsonl", Rollups: "day", End: middle}, {Format: "csv", Start: middle}, {Format: "csv", Rollups: "fine"},
		{Format: "parquet", Rollups: "hour"}, {Format: "parquet", PartitionBy: "kind"},
	} {
		p.same(fmt.Sprintf("export %+v", r), func(s *store) string {
			var out, said bytes.Buffer
			dir := p.TempDir()
			if r.Selectors = []string{everything, "load"}; r.Format == "parquet" {
				r.Output = dir
			}
			check(p.T, export.Run(p.Context(), client.Client{URL: s.url}, r, export.Streams{Stdout: &out, Stderr: &said}))
			check(p.T, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				rows, err := parquet.ReadFile[any](filepath.Join(dir, path))
				fmt.Fprintln(&out, path, rows)
				return err
			}))
			if out.Len() == 0 {
				p.Errorf("export %+v wrote nothing", r)
			}
			return out.String() + strings.ReplaceAll(said.String(), dir, "")
		})
	}
}

func (p *pair) compareRemoteReads() {
	for _, form := range []prompb.ReadRequest_ResponseType{prompb.ReadRequest_SAMPLES, prompb.ReadRequest_STREAMED_XOR_CHUNKS} {
		plain := &prompb.LabelMatcher{Type: prompb.LabelMatcher_RE, Name: "__name__", Value: "load|strange|latency|disk.used"}
		message, err := (&prompb.ReadRequest{
			Queries:               []*prompb.Query{{StartTimestampMs: p.to - day, EndTimestampMs: p.to, Matchers: []*prompb.LabelMatcher{plain}}},
			AcceptedResponseTypes: []prompb.ReadRequest_ResponseType{form},
		}).Marshal()
		check(p.T, err)
		p.expect(http.StatusOK, http.MethodPost, "/api/v1/read", string(snappy.Encode(nil, message)), "Content-Encoding", "snappy")
	}
}

// compareStorage leaves out what depends on the number of files, or on the clock.
func (p *pair) compareStorage() {
	p.same("imports", func(s *store) string {
		var list rollcallv1.ListImportsResponse
		s.read("/v1/imports", &list)
		for _, receipt := range list.GetImports() {
			receipt.Id, receipt.Time = 0, nil
		}
		return list.String()
	})
	p.same("rules", func(s *store) string {
		var status rollcallv1.GetStatusResponse
		s.read("/v1/status", &status)
		return fmt.Sprint(status.GetRules())
	})
}

// compact also compares the partitions, since their counts have no overwritten samples then.
func (p *pair) compact(parameters string) {
	p.Helper()
	p.expect(http.StatusOK, http.MethodPost, "/v1/admin/compact"+parameters, "")
	p.same("partitions", func(s *store) string {
		var list rollcallv1.ListPartitionsResponse
		s.read(fmt.Sprint("/v1/partitions?timeout=10s&wait_until_sealed=", (p.to-2*hour)/1000), &list)
		for _, partition := range list.GetPartitions() {
			partition.Blocks, partition.RawBytes, partition.RollupBytes = nil, 0, 0
		}
		return fmt.Sprint(list.GetPartitions(), list.GetHead(), list.GetSetAside())
	})
}

func TestAClusterAnswersAsOneNodeDoes(t *testing.T) {
	p := newPair(t)
	p.write(p.from, p.to-day)
	p.write(p.to-day, p.to)
	p.compare("as written")

	p.compact("")
	p.write(p.from+day, p.from+day+9*hour)
	rows := p.get(http.StatusOK, "/v1/rollups", "match[]", "clicks", "end", fmt.Sprint((p.from+day)/1000))
	for _, want := range []string{`"duplicates":0`, `"merged":0`} {
		expectText(t, p.expect(http.StatusOK, http.MethodPost, "/v1/rollups", rows, "Idempotency-Key", "once"), want)
	}
	p.compare("with late data over their blocks")

	cut := (p.from + p.Int64N(2*day)) / 1000
	deletion := fmt.Sprint(`delete {host=~"a|h[12].*"} visits latency --start `, cut, " --end ", cut+20_000+p.Int64N(20_000))
	p.expect(http.StatusBadRequest, http.MethodPost, "/v1/admin/delete?match[]=load&match[]="+url.QueryEscape(`orders{user="1"}`), "")
	p.expect(http.StatusBadRequest, http.MethodPost, "/v1/admin/delete?match[]="+url.QueryEscape(`up{replica="b"}`), "")
	expectText(t, p.command(deletion, "--dry-run"), "Would delete", "more")
	expectText(t, p.command(deletion), "Deleted", "more")
	expectText(t, p.command(deletion), "Deleted 0 samples")
	p.expect(http.StatusNoContent, http.MethodPost, "/api/v1/admin/tsdb/delete_series?match[]="+url.QueryEscape(`{host="h7"}`), "")
	p.compare("after deletions")
	p.expect(http.StatusNoContent, http.MethodPost, "/api/v1/admin/tsdb/clean_tombstones", "")

	rules := strings.Replace(pairRules, "id: id}", "id: id, granularity: 10m, exact: true}", 1)
	p.reload(rules)
	p.write(p.to-5*hour, p.to)
	file := writeFile(t, filepath.Join(t.TempDir(), "clicks.jsonl"), p.events(p.from, p.from+day))
	p.command("import --metric clicks", file)
	expectText(t, p.command("import --metric clicks", file), "imported before")
	// With few series, most shards have only old ones to lose.
	file = writeFile(t, filepath.Join(t.TempDir(), "disks"), fmt.Sprintf("put disk.used %d 1 host=h1\nput disk.used %d 2 host=new\n", p.from+day, p.to-day))
	expectText(t, p.command("import --replace", file), "Replaced disk.used")
	p.compare("after imports under a new rule")

	// The cutoff is at the half hour, so that both round it to the same hour however long they take.
	raw := fmt.Sprint(2*day+time.Now().UnixMilli()%hour-30*minute, "ms")
	p.reload(rules + "retention: {raw: " + raw + ", overrides: [{match: strange, raw: " + raw + ", rollups: " + raw + "}]}")
	p.compact("?expire=now")
	halfExpired := p.events(p.from, p.from+hour) + p.events(p.to-day, p.to)
	for _, s := range []*store{p.one, p.anyNode()} {
		expectText(t, s.call(http.MethodPost, "/api/v1/events?metric=visits", halfExpired), "400 refused 60 and stored 60: line 1: ", "older than raw retention")
	}
	expectText(t, p.command("delete load --start", fmt.Sprint(p.from/1000+5000), "--end", fmt.Sprint(p.from/1000+25_000)), "whole hours")
	p.compare("after raw samples have expired")
}

func TestDataMovesIntoAClusterAndOutAgain(t *testing.T) {
	p, dir := newPair(t), t.TempDir()
	h := historian{Rand: p.Rand, store: p.one, symbols: writev2.NewSymbolTable()}
	h.writeAll(p.from, p.to-day)
	expectText(t, p.one.call(http.MethodPost, "/api/v1/events?metric=clicks", p.events(p.from, p.to)), "204")
	p.one.configure(pairRules + "retention: {raw: 2d}")
	p.one.post("/v1/admin/compact?expire=now", nil)
	p.one.configure(pairRules)

	in, out := filepath.Join(dir, "in.jsonl"), filepath.Join(dir, "out.jsonl")
	expectText(t, p.one.succeed("export", everything), `"expiredThrough"`, `"hll"`)
	p.one.succeed("export", everything, "-o", in)
	p.anyNode().succeed("import", in)
	expectSameAnswers(t, p.anyNode(), p.one, p.from, p.to)

	// The users who come back must count once.
	p.expect(http.StatusNoContent, http.MethodPost, "/api/v1/events?metric=clicks", strings.ReplaceAll(p.events(p.to-day, p.to), `"id":"`, `"id":"new`))
	p.compareQueries()

	p.anyNode().succeed("export", everything, "-o", out)
	newStore(t).expectFailure("import "+out, "sketch_key_file")
	p.one = openStore(t, t.TempDir(), p.sharedKey()+pairRules)
	p.one.succeed("import", out)
	expectSameAnswers(t, p.one, p.anyNode(), p.from, p.to)
	p.compareQueries()
}
