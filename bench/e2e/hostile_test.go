package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang/snappy"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

type reply struct {
	status int
	header http.Header
	body   string
}

func (r reply) String() string { return fmt.Sprintf("%d %.300s", r.status, r.body) }

// exchange posts a body on a new connection. Headers are names and values in turn.
func exchange(ctx context.Context, target string, body []byte, headers ...string) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(text)}, err
}

func requireStatus(t *testing.T, status int, target string, body []byte, headers ...string) reply {
	t.Helper()
	got, err := exchange(t.Context(), target, body, headers...)
	if must(t, err); got.status != status {
		t.Fatalf("%s: got %v, want %d", target, got, status)
	}
	return got
}

// requireService writes a sample by each way in, and reads them back.
func requireService(t *testing.T, rollcall *server.Server) {
	t.Helper()
	now := time.Now()
	for way, addr := range map[string]string{"main": rollcall.Addr, "put": rollcall.PutAddr} {
		point := fmt.Appendf(nil, `{"metric": "honest", "timestamp": %d, "value": %[1]d, "tags": {"way": %q}}`, now.UnixMilli(), way)
		requireStatus(t, http.StatusNoContent, "http://"+addr+"/api/put", point)
	}
	conn, err := net.Dial("tcp", rollcall.PutAddr)
	must(t, err)
	defer func() { _ = conn.Close() }()
	_, err = fmt.Fprintf(conn, "put honest %d %[1]d way=line\nexit\n", now.UnixMilli())
	must(t, err)
	_, err = io.ReadAll(conn)
	must(t, err)
	if got := ask(t, rollcall, promapi.Instant(fmt.Sprintf("honest == %d", now.UnixMilli()), now)).Series; len(got) != 3 {
		t.Errorf("of three samples just written, these are stored: %v", got)
	}
}

func requirePeakBelow(t *testing.T, rollcall *server.Server, limit int64) {
	t.Helper()
	peak, err := rollcall.PeakMemory()
	must(t, err)
	if t.Logf("the server's memory peaked at %d MiB", peak>>20); peak > limit {
		t.Errorf("that is over %d MiB", limit>>20)
	}
}

// gzipBomb inflates to so many MiB of spaces, as members that follow each other.
func gzipBomb(t *testing.T, mib int) []byte {
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	_, err := w.Write(bytes.Repeat([]byte(" "), 1<<20))
	must(t, errors.Join(err, w.Close()))
	return bytes.Repeat(member.Bytes(), mib)
}

// zstdBomb is a frame that does not tell its size, of blocks that each repeat a byte 128 Ki times.
func zstdBomb(mib int) []byte {
	const header, block, lastBlock = "\x28\xb5\x2f\xfd\x00\x38", "\x02\x00\x10 ", "\x03\x00\x10 "
	return []byte(header + strings.Repeat(block, 8*mib-1) + lastBlock)
}

func TestCompressionBombsAreRefusedInBoundedMemory(t *testing.T) {
	rollcall := prepare(t, server.Rollcall)
	rollcall.Flags = []string{"--memory", "384MiB"}
	must(t, rollcall.Start(t.Context()))
	bombs := []struct {
		senders  int
		encoding string
		body     []byte
	}{
		{16, "gzip", gzipBomb(t, 200)},
		{16, "zstd", zstdBomb(4000)},
		{4, "snappy", binary.AppendUvarint(nil, 4e9)}, // only claims it
		{4, "snappy", snappy.Encode(nil, make([]byte, 40<<20))},
		// This one is within the limit, and slow to find fault with. Many at once are past the budget.
		{32, "snappy", snappy.Encode(nil, append(bytes.Repeat([]byte("xx"), 15<<20), 0))},
	}
	main, put := rollcall.URL(), "http://"+rollcall.PutAddr
	for _, target := range []string{
		main + "/api/v1/write", main + "/api/v1/events?metric=m", main + "/api/v1/read", main + "/api/v1/query", main + "/v1/write", main + "/v1/rollups",
		main + "/api/put", main + "/api/metadata/put", put + "/api/put", put + "/api/metadata/put",
	} {
		for _, bomb := range bombs {
			var senders sync.WaitGroup
			for range bomb.senders {
				senders.Go(func() {
					// A refusal may also close the connection before the body is sent.
					got, err := exchange(t.Context(), target, bomb.body, "Content-Encoding", bomb.encoding)
					overloaded := got.status == http.StatusServiceUnavailable && got.header.Get("Retry-After") != ""
					if err == nil && got.status/100 != 4 && !overloaded || got.status == http.StatusNotFound {
						t.Errorf("%s in %s: %v", target, bomb.encoding, got)
					}
				})
			}
			senders.Wait()
		}
	}
	requireStatus(t, http.StatusRequestEntityTooLarge, main+"/api/put", bombs[0].body, "Content-Encoding", "gzip")
	requireStatus(t, http.StatusRequestEntityTooLarge, main+"/api/v1/write", bombs[1].body, "Content-Encoding", "zstd")
	requireStatus(t, http.StatusRequestEntityTooLarge, main+"/api/v1/write", bombs[3].body, "Content-Encoding", "snappy")
	requireService(t, rollcall)
	requirePeakBelow(t, rollcall, 384<<20)
}

func TestAbsurdQueriesAreRefusedCheaply(t *testing.T) {
	rollcall := start(t, server.Rollcall)
	requireService(t, rollcall)
	const deep = 100_000
	for query, cause := range map[string]string{
		strings.Repeat("(", deep) + "honest" + strings.Repeat(")", deep):    "nested",
		strings.Repeat("abs(", deep) + "honest" + strings.Repeat(")", deep): "nested",
		strings.Repeat("(", deep):                             "nested",
		strings.Repeat("-", deep) + "honest":                  "nested",
		"honest" + strings.Repeat("^honest", deep):            "nested",
		"max_over_time(honest[1y:1ms])":                       "steps",
		"max_over_time(max_over_time(honest[1y:1ms])[1h:1m])": "steps",
	} {
		for _, endpoint := range []string{"query", "query_range?start=0&end=60&step=60"} {
			form := []byte(url.Values{"query": {query}}.Encode())
			got := requireStatus(t, http.StatusBadRequest, rollcall.URL()+"/api/v1/"+endpoint, form, "Content-Type", "application/x-www-form-urlencoded")
			if !strings.Contains(got.body, cause) {
				t.Errorf("%.40s: got %v, want %q", query, got, cause)
			}
		}
	}
	spent, err := rollcall.CPU()
	if must(t, err); spent > 2*time.Second {
		t.Errorf("refusing them took %v of CPU", spent)
	}
	requireService(t, rollcall)
	requirePeakBelow(t, rollcall, 150<<20)
}

// startWithFewFiles starts a server that cannot raise its limit of open files.
func startWithFewFiles(t *testing.T, files int) *server.Server {
	t.Helper()
	dir := t.TempDir()
	script := filepath.Join(dir, "limited")
	must(t, os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nulimit -n %d && exec %q \"$@\"\n", files, binaryOf(t, server.Rollcall)), 0o700))
	rollcall, err := server.New(server.Rollcall, script, dir)
	must(t, err)
	t.Cleanup(rollcall.Kill)
	must(t, rollcall.Start(t.Context()))
	return rollcall
}

func TestAThousandStalledConnectionsKeepNobodyOut(t *testing.T) {
	stalls := []string{
		"",
		"put half 1",
		"POST /api/put HT",
		"POST /api/put HTTP/1.1\r\nHost: localhost\r\nContent-Length: 30000000\r\n\r\n[",
		"POST /api/put HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nffff\r\n[",
		"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
	}
	for _, files := range []int{256, 4096} {
		t.Run(fmt.Sprint(files, " open files"), func(t *testing.T) {
			rollcall := startWithFewFiles(t, files)
			for _, addr := range []string{rollcall.Addr, rollcall.PutAddr} {
				for i := range 1000 {
					conn, err := net.Dial("tcp", addr)
					must(t, err)
					t.Cleanup(func() { _ = conn.Close() })
					_, _ = io.WriteString(conn, stalls[i%len(stalls)]) // It may have been closed already.
				}
			}
			began := time.Now()
			requireService(t, rollcall)
			must(t, rollcall.Compact(t.Context())) // which opens files
			requireService(t, rollcall)
			if took := time.Since(began); took > 5*time.Second {
				t.Errorf("honest clients took %v, as if they had waited for a timeout", took)
			}
			requirePeakBelow(t, rollcall, 200<<20)
		})
	}
}

func TestLargeUploadsThatStallTakeBoundedMemoryAndGiveWay(t *testing.T) {
	rollcall := prepare(t, server.Rollcall)
	rollcall.Flags = []string{"--memory", "256MiB"}
	must(t, rollcall.Start(t.Context()))
	most := bytes.Repeat([]byte(" "), 9<<20)
	var senders sync.WaitGroup
	for _, path := range slices.Repeat([]string{"/api/v1/write", "/api/put", "/v1/write", "/api/v1/query", "/v1/query"}, 16) {
		conn, err := net.Dial("tcp", rollcall.Addr)
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		contentType := map[string]string{"/api/v1/write": "application/x-protobuf", "/api/v1/query": "application/x-www-form-urlencoded"}[path]
		senders.Go(func() {
			const header = "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: %s\r\nContent-Length: 10000000\r\n\r\n"
			// It fails if the upload is refused.
			_, _ = (&net.Buffers{fmt.Appendf(nil, header, path, contentType), most}).WriteTo(conn)
		})
	}
	began := time.Now()
	senders.Wait()
	t.Logf("the uploads were taken or refused in %v", time.Since(began))
	// As any sender does, it tries again after a 503. The stalled would have half a minute yet.
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
	defer cancel()
	must(t, rollcall.Await(ctx, "room for a write", time.Millisecond, func(ctx context.Context) (bool, error) {
		got, err := exchange(ctx, rollcall.URL()+"/api/v1/events?metric=m", append([]byte("{}"), most...))
		return err == nil && got.status != http.StatusServiceUnavailable, nil
	}))
	requireService(t, rollcall)
	requirePeakBelow(t, rollcall, 256<<20)
}
