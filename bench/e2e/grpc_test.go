package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// grpcurl has no .proto file here: all that it knows comes from reflection.
func TestGrpcurlWritesAndQueries(t *testing.T) {
	grpcurl, s := condaProgram(t, "grpcurl", "grpcurl"), start(t, server.Rollcall)
	expect := func(got string, fragments ...string) {
		t.Helper()
		for _, fragment := range fragments {
			if !strings.Contains(strings.Join(strings.Fields(got), ""), fragment) {
				t.Errorf("%s\nlacks %s", got, fragment)
			}
		}
	}
	call := func(method, messages string) string {
		return output(t, "", grpcurl, "-plaintext", "-d", messages, s.Addr, method)
	}
	expect(output(t, "", grpcurl, "-plaintext", s.Addr, "describe"), "rollcall.v1.WriteService", "rollcall.v1.PartitionService", "rpcDelete(")
	expect(call("grpc.health.v1.Health/Check", `{"service": "rollcall.v1.QueryService"}`), `"SERVING"`)

	const labels = `"labels": [{"name": "__name__", "value": "m"}]`
	expect(call("rollcall.v1.WriteService/Write", `{"series": [{`+labels+`, "samples": [{"timestamp": 1000, "value": 0.5}]}]}`), `{"samples":1}`)
	expect(call("rollcall.v1.WriteService/WriteStream",
		`{"series": [{`+labels+`, "samples": [{"timestamp": 2000, "value": 2}, {"timestamp": 3000, "value": 4}]}]}
		 {"series": [{`+labels+`, "samples": [{"timestamp": -1}]}]}`), `{"samples":2}{"refused":1,"refusals":[`)

	inEveryState(t, s, func(t *testing.T) {
		expect(call("rollcall.v1.QueryService/Query", `{"query": "sum_over_time(m[1m])", "time": "1970-01-01T00:00:10Z"}`), `"value":6.5`)
		expect(call("rollcall.v1.RollupService/StreamRollups", `{"match": ["m"]}`), `"count":3,"sum":6.5`)
		overREST, err := s.Call(t.Context(), http.MethodGet, "/v1/query?query=m&time=2", "")
		must(t, err)
		expect(string(overREST), `"samples":[{"value":2,"timestamp":"2000"}]`)
	})
}
