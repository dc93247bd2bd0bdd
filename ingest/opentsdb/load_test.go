package opentsdb

import (
	"strings"
	"testing"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

func TestFilesHoldPutLinesOrADump(t *testing.T) {
	s := ingesttest.Open(t)
	err := Load(s.NewLoad(s.DB, ""), strings.NewReader("# a dump\nput a 100 1 host=x\r\n\n a 200 2 host=x \nputs 1600000000123 3"))
	if err != nil {
		t.Fatal(err)
	}
	s.Want(`{__name__="a", host="x"} 1@100000 2@200000`, `{__name__="puts"} 3@1600000000123`)

	err = Load(s.NewLoad(s.DB, ""), strings.NewReader("a 1 1\na 1 1 host\nput a 1\n"))
	if err == nil || !strings.HasPrefix(err.Error(), "line 2: tag 1 is not") || !strings.Contains(err.Error(), "\nline 3: not enough") {
		t.Errorf("got %v", err)
	}
}

// The socket is the oracle.
func FuzzLoad(f *testing.F) {
	f.Add("a 100 1 host=x")
	f.Add(`"a b" 1600000000.5 -1e3`)
	f.Fuzz(func(t *testing.T, args string) {
		file, socket := ingesttest.Open(t), ingesttest.Open(t)
		err := Load(file.NewLoad(file.DB, ""), strings.NewReader("put "+args+"\n"))
		if strings.Contains(args, "\n") || len(args) > maxLineBytes/2 {
			return
		}
		it := newInterpreter(&Server{in: socket.Ingester})
		if runErr := it.run([]byte("put " + args)); runErr != nil || (err != nil) != (len(it.replies) > 0) {
			t.Fatalf("the file gives %v, and the socket %q, %v", err, it.replies, runErr)
		}
		file.Want(socket.Dump()...)
	})
}
