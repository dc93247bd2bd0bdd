package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const testIntakeBytes = 1 << 20

func within(in *Intake, write func(context.Context)) {
	in.Admit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { write(r.Context()) })).
		ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader("body")))
}

func TestAWriteWaitsForRoomButNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := NewIntake(intakeShare * testIntakeBytes)
		hold := func(n int, d time.Duration, want error) {
			within(in, func(ctx context.Context) {
				if err := Hold(ctx, n); !errors.Is(err, want) {
					t.Errorf("%d bytes: got %v, want %v", n, err, want)
				}
				time.Sleep(d)
			})
		}
		go hold(testIntakeBytes, queueTime*3/2, nil)
		go hold(100*testIntakeBytes, queueTime*3/2, nil) // one may go past the limit
		synctest.Wait()
		hold(1, 0, tsdb.ErrUnavailable)
		hold(1, queueTime, nil)
		if in.free != testIntakeBytes || in.overdrawn != nil {
			t.Errorf("%d bytes are free at the end", in.free)
		}
	})
}

func TestWritesThatGrowTogetherAllFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := NewIntake(intakeShare * testIntakeBytes)
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() {
				within(in, func(ctx context.Context) {
					for range 10 {
						if err := Hold(ctx, testIntakeBytes/8); err != nil {
							t.Error(err)
						}
						time.Sleep(time.Millisecond)
					}
				})
			})
		}
		wg.Wait()
	})
}

func TestStalledUploadsGiveWayToOthers(t *testing.T) {
	in, failures := NewIntake(intakeShare*testIntakeBytes), make(chan error, 9)
	server := httptest.NewServer(in.Admit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		failures <- ReadBody(new(bytes.Buffer), r)
	})))
	defer server.Close()
	for range 2 { // one takes the room, and one goes past it
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", MaxBodyBytes, make([]byte, testIntakeBytes-1))
		time.Sleep(slowUpload / 5)
	}
	reply, err := http.Post(server.URL, "", strings.NewReader("honest"))
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
	if first, second := <-failures, <-failures; !errors.Is(first, errStalled) || second != nil && <-failures != nil {
		t.Errorf("got %v and then %v", first, second)
	}
}

func TestABodyIsReadWholeWhateverItsLengthAndBuffer(t *testing.T) {
	var buffer bytes.Buffer
	for _, size := range []int{0, 1, 16<<10 - 1, 16 << 10, 16<<10 + 1, 1 << 20, 100_000, 7} {
		want := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(want)
		for _, body := range []io.Reader{bytes.NewReader(want), iotest.HalfReader(bytes.NewReader(want)), iotest.DataErrReader(bytes.NewReader(want))} {
			if err := ReadBody(&buffer, httptest.NewRequest(http.MethodPost, "/", body)); err != nil || !bytes.Equal(buffer.Bytes(), want) {
				t.Errorf("%d bytes from a %T: got %d and %v", size, body, buffer.Len(), err)
			}
		}
	}
}
