package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/prometheus/prometheus/model/value"
)

// expectLines is expect for an export as JSON Lines, of which it takes what lies between the first line and the last.
func (s *store) expectLines(args, want string, said ...string) {
	s.t.Helper()
	stdout, _, _ := s.run(args)
	header, _, _ := strings.Cut(stdout, "\n")
	expectText(s.t, header, `{"rollcall":"export","version":1,"keyId":"`)
	s.expect(args, header+"\n"+want+`{"rollcall":"end"}`+"\n", said...)
}

func TestJSONLinesHoldEveryBit(t *testing.T) {
	s := newStore(t)
	stale := math.Float64frombits(value.StaleNaN)
	s.write("m", "a", 0, 0.1, math.Copysign(0, -1), math.NaN(), math.Float64frombits(0xfff8000000000123), math.Inf(-1), stale)
	s.write("m", "b", day-1, 1, 2)
	s.write("m", "\u009b", 400*day, stale)
	s.writeHistogram()
	const b = `{"labels":{"__name__":"m","host":"b"},"timestamps":`
	s.expectLines(`export m{host="b"} latency m`,
		`{"labels":{"__name__":"latency","host":"a"},"timestamps":[1000],"values":[{"type":"integer","count":5,"sum":7.5,"schema":0,"zeroThreshold":0,"zeroCount":0,"positiveSpans":[[0,2]],"positiveCounts":[2,3],"resetHint":"unknown"}]}`+"\n"+
			`{"labels":{"__name__":"m","host":"a"},"timestamps":[0,1,2,3,4,5],"values":[0.1,-0.0,"NaN","NaN:fff8000000000123","-Infinity","stale"]}`+"\n"+
			b+`[86399999],"values":[1]}`+"\n"+b+`[86400000],"values":[2]}`+"\n"+
			`{"labels":{"__name__":"m","host":"\u009b"},"timestamps":[34560000000],"values":["stale"]}`+"\n")
	s.expectLines(`export m{host="b",job=""} --start 1970-01-02 --end 1970-01-03`, b+`[86400000],"values":[2]}`+"\n")
	s.expect("export m --start 0.003 --end 1 --format csv",
		"metric,host,timestamp,value,histogram\nm,a,1970-01-01T00:00:00.003Z,NaN,\nm,a,1970-01-01T00:00:00.004Z,-Inf,\n", "stale markers (1)", "payloads (1)")
	s.expectLines("export absent", "", "found nothing")
}

func TestTablesTellOfWhatIsOnlyInRows(t *testing.T) {
	const samples, rows = "metric,host,timestamp,value,histogram\n", "start_time,end_time,count,sum,min,max,first,last"
	s := newStore(t)
	s.write("requests", "a", 1000, 1)
	s.configure("rollups: [{match: visits, kind: event, unique: [host]}, {match: requests, kind: counter, drop: [host]}]")
	s.write("requests", "a", 2000, 2, 5)
	s.write("visits", "a", 0, 1, 1)
	s.write("visits", "b", 0, 3)
	s.expect("export visits requests --format csv", samples+"requests,a,1970-01-01T00:00:01.000Z,1,\n", "requests, visits: left out series that a rule")
	s.expect("export visits --rollups fine --format csv",
		"metric,"+rows+",unique_host\nvisits,1970-01-01T00:00:00.000Z,1970-01-01T00:01:00.000Z,3,5,1,3,,,2\n", "neither rules nor sketches")
	s.expect("export requests --rollups day --start 1800 --format csv", "metric,host,"+rows+"\n"+
		"requests,,1970-01-01T00:00:00.000Z,1970-01-02T00:00:00.000Z,1,3,3,3,,\nrequests,a,1970-01-01T00:00:00.000Z,1970-01-02T00:00:00.000Z,1,1,1,1,1,1\n", "neither rules")
	s.expectFailure(`export visits{host="a"}`, `cannot filter by "host"`)
	hours, _, err := s.run("export visits --rollups hour")
	check(t, err)
	expectText(t, hours, `"rollups":"hour"`, `"fold":{"kind":"event","granularity":60000,"unique":["host"]}`, `"count":3,"sum":5`, `"sketches":{"host":{"hll":"`)

	s.write("requests", "a", time.Now().UnixMilli(), 6)
	s.configure("retention: {raw: 1d}")
	s.post("/v1/admin/compact?expire=now", nil)
	s.expect("export requests --end 1971-01-01 --format csv", samples, "raw samples in this range have expired, through 1970-01-01T01:00:00Z")
	s.expect("export visits --rollups fine --format csv", "metric,"+rows+",unique_host\n", "fine rows in this range have expired")
	s.expect("export visits --rollups hour", hours)
}

func TestAnOutputNamedGzIsGzipped(t *testing.T) {
	s, path := newStore(t), filepath.Join(t.TempDir(), "m.csv.gz")
	s.write("m", "a", 1000, 7)
	s.expect("export m -o "+path, "", "Wrote 1 sample")
	compressed, err := os.ReadFile(path)
	check(t, err)
	inflated, err := gzip.NewReader(bytes.NewReader(compressed))
	check(t, err)
	text, err := io.ReadAll(inflated)
	check(t, err)
	expectText(t, string(text), "m,a,1970-01-01T00:00:01.000Z,7,\n")
}

// cutOffAfter returns a store whose connections break once the server has sent some bytes.
func (s *store) cutOffAfter(bytes int64) *store {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(s.t, err)
	s.t.Cleanup(func() { listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", s.Addr()); err == nil {
				go func() { _, _ = io.Copy(far, near) }()
				_, _ = io.CopyN(near, far, bytes)
				far.Close()
			}
			near.Close()
		}
	}()
	failing := *s
	failing.url = "http://" + listener.Addr().String()
	return &failing
}

func TestAFailedExportLeavesNothingThatLooksWhole(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	s.write("m", "a", day-50_000, make([]float64, 200_000)...)
	s = s.cutOffAfter(2 << 20)
	for _, name := range []string{"m.jsonl", "m.csv", "m.parquet"} {
		s.expectFailure("export m -o "+filepath.Join(dir, name), "broke off")
	}
	expectFiles(t, dir)
	if stdout, _, err := s.run("export m"); err == nil || !strings.HasSuffix(stdout, "incomplete.\n") {
		t.Errorf("got %v after %d bytes", err, len(stdout))
	}
}

func TestParquetStaysInItsFolderAndSparesOtherFiles(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	s.write("m", "../../x", day-1, 1, 2)
	s.write("m", "", 1, 3)
	export := "export m --format parquet --partition-by host -o " + dir
	s.expect(export+" --start 1970-01-02", "", "Wrote 1 sample ")
	const second = "date=1970-01-02/host=..%2F..%2Fx/samples.parquet"
	s.expectFailure(export, "--overwrite")
	expectFiles(t, dir, second)
	s.expect(export+" --overwrite", "", "Wrote 3 samples")
	expectFiles(t, dir, "date=1970-01-01/host=..%2F..%2Fx/samples.parquet", "date=1970-01-01/host=__HIVE_DEFAULT_PARTITION__/samples.parquet", second)
	s.expectFailure("export m --format parquet", "needs a folder")
	s.expectFailure("export m -o m.tsv", "no export as .tsv")
	s.expectFailure("export sum(m)", "not a selector")
}

func TestParquetHoldsNaNPayloadsAndHistograms(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	const payload, negativeZero = 0xfff8000000000123, 1 << 63
	s.write("m", "a", 1, math.Float64frombits(payload), math.Float64frombits(negativeZero), math.Float64frombits(value.StaleNaN))
	s.writeHistogram()
	s.expect("export m latency --format parquet -o "+dir, "", "stale markers (1)")
	rows, err := parquet.ReadFile[struct {
		Value     *float64 `parquet:"value"`
		Histogram *string  `parquet:"histogram"`
	}](filepath.Join(dir, "date=1970-01-01", "samples.parquet"))
	check(t, err)
	if len(rows) != 3 || rows[0].Value != nil || math.Float64bits(*rows[1].Value) != payload || math.Float64bits(*rows[2].Value) != negativeZero {
		t.Fatalf("got %v", rows)
	}
	expectText(t, *rows[0].Histogram, `"positiveCounts":[2,3]`)
}
