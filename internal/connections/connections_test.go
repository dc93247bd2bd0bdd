package connections

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

// short is a limit that a test waits for, and long one that only keeps it from hanging.
const short, long = 400 * time.Millisecond, time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func listen(t *testing.T, limits Limits) *Listener {
	l := Limit(must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})), limits, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { l.Close() })
	return l
}

func serve(t *testing.T, limits Limits, h http.HandlerFunc) *Listener {
	l := listen(t, limits)
	server := l.HTTPServer(h)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { server.Close() })
	return l
}

func dial(t *testing.T, l *Listener, text string) net.Conn {
	conn := must(net.Dial("tcp", l.Addr().String()))
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(long))
	must(io.WriteString(conn, text))
	return conn
}

func expectClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection is still open")
	}
}

func inBothProtocols(t *testing.T, test func(*testing.T, *http.Client)) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		t.Run(fmt.Sprint("http2=", http2), func(t *testing.T) {
			t.Parallel()
			var protocols http.Protocols
			protocols.SetHTTP1(!http2)
			protocols.SetUnencryptedHTTP2(http2)
			test(t, &http.Client{Transport: &http.Transport{Protocols: &protocols}, Timeout: long})
		})
	}
}

// A drip is a body of so many parts, with a pause before each.
type drip struct {
	parts, size int
	pause       time.Duration
}

func (d *drip) Read(p []byte) (int, error) {
	if d.parts--; d.parts < 0 {
		return 0, io.EOF
	}
	time.Sleep(d.pause)
	return min(d.size, len(p)), nil
}

func post(t *testing.T, client *http.Client, l *Listener, body io.Reader, length int) {
	r := must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+l.Addr().String(), body))
	r.ContentLength = int64(length)
	if reply, err := client.Do(r); err == nil { // the handler reports the outcome
		reply.Body.Close()
	}
}

func TestABodyLastsAsLongAsItKeepsComing(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, client *http.Client) {
		outcome := make(chan error, 1)
		l := serve(t, Limits{Connections: 9, Header: long, Body: short, Idle: 4 * short, Answer: long}, func(_ http.ResponseWriter, r *http.Request) {
			_, err := io.Copy(io.Discard, r.Body)
			outcome <- err
		})
		for name, c := range map[string]struct {
			body   drip
			length int
			want   error
		}{
			"steady":         {drip{30, 8000, short / 20}, 30 * 8000, nil},
			"trickling":      {drip{30, 1, short / 20}, 30, os.ErrDeadlineExceeded},
			"resting stream": {drip{1, 1, short * 3 / 2}, -1, nil},
			"stalled stream": {drip{1, 1, short * 6}, -1, os.ErrDeadlineExceeded},
		} {
			post(t, client, l, &c.body, c.length)
			if err := <-outcome; !errors.Is(err, c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		}
	})
}

func TestTheHandlersOwnTimeDoesNotCount(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, client *http.Client) {
		const size = 4 << 20 // more than any buffer
		outcome := make(chan error, 1)
		l := serve(t, Limits{Connections: 9, Header: long, Body: short, Idle: long, Answer: short}, func(w http.ResponseWriter, r *http.Request) {
			var errs []error
			for _, step := range []func() (int64, error){
				func() (int64, error) { return io.CopyN(io.Discard, r.Body, size/2) },
				func() (int64, error) { return io.Copy(io.Discard, r.Body) },
				func() (int64, error) { return io.Copy(w, strings.NewReader("done")) },
			} {
				time.Sleep(short * 3 / 2)
				_, err := step()
				errs = append(errs, err)
			}
			time.Sleep(short * 3 / 2)
			outcome <- errors.Join(append(errs, r.Context().Err())...)
		})
		post(t, client, l, strings.NewReader(strings.Repeat("x", size)), size)
		if err := <-outcome; err != nil {
			t.Error(err)
		}
	})
}

func TestAClientThatTakesNoAnswerIsCutOff(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, client *http.Client) {
		outcome := make(chan error, 1)
		l := serve(t, Limits{Connections: 9, Header: long, Body: long, Idle: long, Answer: short}, func(w http.ResponseWriter, _ *http.Request) {
			_, err := io.Copy(w, &drip{parts: 1 << 20, size: 1 << 15})
			outcome <- err
		})
		start := time.Now()
		reply, err := client.Get("http://" + l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		if err := <-outcome; err == nil || time.Since(start) > long/2 {
			t.Errorf("the handler got %v after %v", err, time.Since(start))
		}
	})
}

// stalls are the places where a client can stop.
var stalls = []string{"", "POST / HT", "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nhalf", "GET / HTTP/1.1\r\nHost: a\r\n\r\n"}

func TestEveryStallEnds(t *testing.T) {
	t.Parallel()
	l := serve(t, Limits{Connections: 9, Header: short, Body: short, Idle: short, Answer: short}, func(http.ResponseWriter, *http.Request) {})
	var conns []net.Conn
	for _, text := range stalls {
		conns = append(conns, dial(t, l, text))
	}
	for _, conn := range conns {
		expectClosed(t, conn)
	}
}

func TestAFullPortClosesTheStalledAndKeepsThoseItWorksFor(t *testing.T) {
	for _, text := range stalls {
		began, proceed := make(chan struct{}), make(chan struct{})
		l := serve(t, Limits{Connections: 3, Header: time.Hour, Body: time.Hour, Idle: time.Hour, Answer: time.Hour}, func(_ http.ResponseWriter, r *http.Request) {
			if _, _ = io.Copy(io.Discard, r.Body); r.URL.Path == "/work" {
				began <- struct{}{}
				<-proceed
			}
		})
		work := func() net.Conn {
			conn := dial(t, l, "GET /work HTTP/1.1\r\nHost: a\r\n\r\n")
			<-began
			return conn
		}
		honest := []net.Conn{work()}
		stalled := []net.Conn{dial(t, l, text), dial(t, l, text)}
		time.Sleep(short / 4) // for the server to begin waiting
		honest = append(honest, work(), work())
		for _, conn := range append(stalled, dial(t, l, "")) { // the last finds nobody to take the place of
			expectClosed(t, conn)
		}
		close(proceed)
		for _, conn := range honest {
			if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "200 OK") {
				t.Errorf("beside %q: got %q, %v", text, line, err)
			}
		}
	}
}

func TestAFullPortOfAnyProtocolClosesTheLongestSilent(t *testing.T) {
	l := listen(t, Limits{Connections: 2})
	go func() {
		for watched := l.ForAnyProtocol(); ; {
			conn, err := watched.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})
			}()
		}
	}()
	echo := func(conn net.Conn) net.Conn {
		must(io.WriteString(conn, "x"))
		must(conn.Read(make([]byte, 1)))
		time.Sleep(short / 4) // for the server to begin waiting
		return conn
	}
	oldest, silent := echo(dial(t, l, "")), echo(dial(t, l, ""))
	echo(oldest)
	echo(dial(t, l, ""))
	expectClosed(t, silent)
	echo(oldest)
}
