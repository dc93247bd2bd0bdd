package opentsdb

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

// patience only keeps a broken test from hanging.
const patience = time.Minute

type port struct {
	*ingesttest.Store
	t      *testing.T
	server *Server
	addr   string
}

func listen(t *testing.T, rules ...downsample.Rule) *port {
	store := ingesttest.Open(t, rules...)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &port{store, t, NewServer(store.Ingester, "1.2.3", store.Logger()), l.Addr().String()}
	mux := http.NewServeMux()
	mux.Handle("/api/put", Handler(store.Ingester))
	served := make(chan error)
	go func() { served <- p.server.Serve(l, &http.Server{Handler: mux}) }()
	t.Cleanup(func() {
		if err := errors.Join(p.server.Shutdown(context.Background()), <-served); err != nil {
			t.Error(err)
		}
	})
	return p
}

type client struct {
	*net.TCPConn
	t       *testing.T
	replies *bufio.Reader
}

func (p *port) dial() client {
	conn, err := net.Dial("tcp", p.addr)
	if err != nil {
		p.t.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	p.t.Cleanup(func() { _ = conn.Close() })
	return client{conn.(*net.TCPConn), p.t, bufio.NewReader(conn)}
}

func (c client) send(text string) {
	c.t.Helper()
	if _, err := io.WriteString(c, text); err != nil {
		c.t.Fatal(err)
	}
}

func (c client) wantReply(prefix string) {
	c.t.Helper()
	if line, err := c.replies.ReadString('\n'); err != nil || !strings.HasPrefix(line, prefix) {
		c.t.Fatalf("got %q, %v; want a line that starts %q", line, err, prefix)
	}
}

// exchange sends text on a new connection and returns all that the server says.
func (p *port) exchange(text string) string {
	c := p.dial()
	// The server may hang up first, which the caller sees in what was stored.
	_, _ = io.WriteString(c, text)
	_ = c.CloseWrite()
	replies, _ := io.ReadAll(c)
	return string(replies)
}

func (p *port) await(what string, done func() bool) {
	p.t.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > patience {
			p.t.Fatalf("still waiting for %s", what)
		}
	}
}

func (p *port) awaitStored(n int) {
	p.t.Helper()
	p.await(fmt.Sprint(n, " lines"), func() bool { return p.Counter("rollcall_ingest_samples_total", "opentsdb_line") == n })
}

func TestLinesOfRealSenders(t *testing.T) {
	p := listen(t)
	replies := p.exchange("put cpu_usage_idle 1700000000 98.500000 cpu=cpu0 host=a\n" +
		"put no_tags 1700000000 18446744073709551615 \n" +
		"put load.shortterm 1700000000 5e-02 fqdn=a  \r\n" +
		`put "df.my \"disk\\" 1700000000 -0 fqdn=a  env=prod` + "\r\n" +
		"\n  put\t spaced   1700000000123   1  host=é host=é\n" +
		"put times 1700000000.5 1\nput times 1700000000.123456 2\nput times 4294967296 3\nput times 1 4\n" +
		"put twice 1 80\nput twice 1 30\n" +
		"put unfinished 1 1")
	if replies != "" {
		t.Errorf("got replies %q", replies)
	}
	p.Want(`{__name__="cpu_usage_idle", cpu="cpu0", host="a"} 98.5@1700000000000`,
		`{__name__="no_tags"} 1.8446744073709552e+19@1700000000000`,
		`{__name__="load.shortterm", fqdn="a"} 0.05@1700000000000`,
		`{__name__="df.my \"disk\\", env="prod", fqdn="a"} -0@1700000000000`,
		`{__name__="spaced", host="é"} 1@1700000000123`,
		`{__name__="times"} 4@1000 3@4294967296 2@1700000000123 1@1700000000500`,
		`{__name__="twice"} 30@1000`, `{__name__="unfinished"} 1@1000`)
}

func TestBadLineGetsOneReplyAndHurtsOnlyItself(t *testing.T) {
	p := listen(t)
	for line, want := range map[string]string{
		"put m 1 1 host=web 01":      `put: illegal argument: tag 2 is not name=value, with one = and no spaces, in {__name__="m", host="web"}`,
		"put m 1 1 a=":               "put: illegal argument: tag 1",
		"put m 1 1 =b":               "put: illegal argument: tag 1",
		"put m 1 1 a=b=c":            "put: illegal argument: tag 1",
		"put m 1 1 a=1 a=2":          `put: illegal argument: label "a" is repeated`,
		"put m 1 1 __name__=n":       `put: illegal argument: label "__name__" is repeated`,
		"put m 1 1 a=\xff":           `put: illegal argument: the value of label "a" is not valid UTF-8`,
		"put m 1":                    "put: illegal argument: not enough arguments",
		"put":                        "put: illegal argument: not enough arguments",
		`put "m 1 1`:                 "put: illegal argument: a quoted metric name",
		`put "" 1 1`:                 "put: illegal argument: the series has no metric name",
		"put before 4294967295 1":    "put: illegal argument: ",
		"put before 1 -nan":          `put: invalid value: the value must be a finite decimal number, not "-nan", in {__name__="before"}`,
		"put m 1 inf":                "put: invalid value: the value",
		"put m 1 1e999":              "put: invalid value: the value",
		"put m 0 1":                  "put: invalid value: the timestamp",
		"put m -1 1":                 "put: invalid value: the timestamp",
		"put m 10000000000000 1":     "put: invalid value: the timestamp",
		"diediedie":                  "unknown command: diediedie.",
		strings.Repeat("x", 65536):   "error: the line is longer than 65536 bytes",
		strings.Repeat("x", 300_000): "error: the line is longer than 65536 bytes",
	} {
		replies := p.exchange("put before 1 1\n" + line + "\nput after 1 1\n")
		if !strings.HasPrefix(replies, want) || strings.Count(replies, "\n") != 1 {
			t.Errorf("%.40q: got %q, want one line that starts %q", line, replies, want)
		}
	}
	refused := p.Counter("rollcall_ingest_refused_total", "opentsdb_line")
	p.awaitStored(2 * refused)
	p.Want(`{__name__="before"} 1@1000`, `{__name__="after"} 1@1000`)
}

func TestLongestLineIsStored(t *testing.T) {
	p := listen(t)
	p.exchange(fmt.Sprintf("put a 1 1\n%-*s\n", maxLineBytes-1, "put b 1 1"))
	p.Want(`{__name__="a"} 1@1000`, `{__name__="b"} 1@1000`)
}

func TestCommandsAreAnsweredOnAnOpenConnection(t *testing.T) {
	p := listen(t)
	c := p.dial()
	for range 2 {
		c.send("version\n")
		c.wantReply("rollcall 1.2.3")
		c.wantReply("Built")
		c.send("put m 1 1\n")
	}
	p.awaitStored(2)
	c.send("put m 1 x\n")
	c.wantReply("put: invalid value")
	c.send("put m x 1\nhelp\nstatus\r\nstats\nput m 2 2\nexit\nput m 3 3\n")
	for _, prefix := range []string{"put: invalid value", "available commands: ", "ok", "tsd.connectionmgr.connections ", "tsd.datapoints.added ", "tsd.rpc.errors "} {
		c.wantReply(prefix)
	}
	if rest, err := io.ReadAll(c.replies); len(rest) > 0 || err != nil {
		t.Errorf("after exit: %q, %v", rest, err)
	}
	p.Want(`{__name__="m"} 1@1000 2@2000`)
}

func TestLinesSplitAcrossReadsAreWhole(t *testing.T) {
	rng, store := ingesttest.Rand(t), ingesttest.Open(t)
	var text, want strings.Builder
	for i := 1; i <= 3000; i++ {
		fmt.Fprintf(&text, "put m %d %d a=b\r\n", i, i)
		fmt.Fprintf(&want, " %d@%d", i, i*1000)
		if rng.IntN(500) == 0 {
			text.WriteString(strings.Repeat(" ", maxLineBytes+rng.IntN(3)) + "put tail 1 1\n")
		}
	}
	ours, theirs := net.Pipe() // Each write is one read.
	go func() { _, _ = io.Copy(io.Discard, theirs) }()
	go func() {
		for rest := text.String(); rest != ""; {
			n, _ := io.WriteString(theirs, rest[:min(len(rest), 1+rng.IntN(1<<rng.IntN(15)))])
			rest = rest[n:]
		}
		_ = theirs.Close()
	}()
	NewServer(store.Ingester, "", nil).serveConn(ours, nil)
	store.Want(`{__name__="m", a="b"}` + want.String())
}

func TestSenderThatNeverReadsLosesNothing(t *testing.T) {
	p := listen(t)
	const lines = 100_000
	text := strings.Repeat("put bad 1 nan host=a\nput good 1 1 host=a\n", lines)
	c := p.dial()
	c.send(text)
	_ = c.Close()
	p.awaitStored(lines)
}

func TestSenderThatLetsRepliesPileUpLosesNothing(t *testing.T) {
	store := ingesttest.Open(t)
	ours, theirs := net.Pipe() // It has no room for a single reply.
	go func() {
		for i := 1; i <= 3; i++ {
			_, _ = fmt.Fprintf(theirs, "version\nput m %d 1\n", i)
		}
		_ = theirs.Close()
	}()
	NewServer(store.Ingester, "", nil).serveConn(ours, nil)
	store.Want(`{__name__="m"} 1@1000 1@2000 1@3000`)
}

func TestHTTPOnTheSamePort(t *testing.T) {
	p := listen(t)
	_ = p.dial().Close() // Telegraf's probe at startup.
	for i := 1; i <= 2; i++ {
		body := fmt.Sprintf(`{"metric":"m","timestamp":%d,"value":1}`, i) + strings.Repeat(" ", 2*minBufferBytes)
		response, err := http.Post("http://"+p.addr+"/api/put", "application/json", strings.NewReader(body))
		if err != nil || response.StatusCode != http.StatusNoContent {
			t.Fatalf("got %v, %v", response, err)
		}
		_ = response.Body.Close()
	}
	p.WantForGood(`{__name__="m"} 1@1000 1@2000`)
}

func TestWebPageCannotSmuggleLines(t *testing.T) {
	p := listen(t)
	const rest = " HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/plain\r\nContent-Length: 18\r\n\r\n\nput smuggled 1 1\n"
	for _, request := range []string{
		"POST /" + rest, "POST /api/put" + rest, "custom /" + rest, "put /" + rest,
		"custom /" + strings.Repeat("x", 2*maxLineBytes) + rest,
		"\x16\x03\x01 a TLS hello\nput smuggled 1 1\n",
	} {
		p.exchange(request)
		p.Want()
	}
}

func TestLinesWaitForAFullDisk(t *testing.T) {
	p := listen(t, ingesttest.EventRule("views"))
	free := p.FillDisk()
	c := p.dial()
	c.send("put m 1 1\nput views 1 1\nput m 1 x\n")
	p.await("the failure", func() bool { return strings.Contains(p.Log(), "A write failed") })
	c.send("put m 2 2\nstatus\n")
	p.Want()
	free()
	c.wantReply("put: invalid value")
	c.wantReply("ok")
	p.Want(`{__name__="m"} 1@1000 2@2000`, `{__name__="views"} 1@60000`)
}

func TestShutdownStoresTheLinesThatHaveArrived(t *testing.T) {
	p := listen(t)
	p.dial() // Says nothing.
	c := p.dial()
	c.send("status\n")
	c.wantReply("ok")
	c.send(strings.Repeat("put m 1 1\n", 2000) + "put m 2 2\nput cut 1 1 host=we")
	if err := p.server.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	p.Want(`{__name__="m"} 1@1000 2@2000`)
}

func TestShutdownGivesUpOnAFullDiskWhenToldTo(t *testing.T) {
	p := listen(t)
	p.FillDisk()
	p.dial().send("put m 1 1\n")
	p.await("the failure", func() bool { return strings.Contains(p.Log(), "A write failed") })
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := p.server.Shutdown(ctx); !errors.Is(err, context.Canceled) || !strings.Contains(p.Log(), "could not be stored") {
		t.Errorf("got %v, and logged %q", err, p.Log())
	}
}

func TestFoldedValuesAppearInNoReply(t *testing.T) {
	p := listen(t, ingesttest.EventRule("views", "user"))
	bad := []string{
		"put views 1 1 user=secret secret", "put views 1 user=secret", "put views user=secret 1", "put 1 1 url=/ user=secret",
		"put views 1 1 user=secret user=secret2", "put views 4294967295 1 user=secret", "put views 1 nan user=secret", "secret",
	}
	replies := p.exchange("put views 1 1 user=secret url=/\n" + strings.Join(bad, "\n"))
	if strings.Count(replies, "\n") != len(bad) {
		t.Errorf("got %q", replies)
	}
	p.WantNowhere("secret", replies)
	p.Want(`{__name__="views", url="/"} 1@60000`)
}
