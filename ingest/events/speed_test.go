package events

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/rollcall-tsdb/rollcall/ingest/events/rows"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

const eventsPerBatch = 10_000

var layouts = []struct{ name, header, row string }{
	{"jsonl", "", `{"timestamp":"2023-11-14T10:%02d:00.123Z","user":"visitor-%d","url":"/page/%d","bytes":%d}` + "\n"},
	{"csv", "timestamp,user,url,bytes\n", "2023-11-14T10:%02d:00.123Z,visitor-%d,/page/%d,%d\n"},
}

func batchText(header, row string) []byte {
	text := []byte(header)
	for i := range eventsPerBatch {
		text = fmt.Appendf(text, row, i*60/eventsPerBatch, i*7919, i%100, i)
	}
	return text
}

// warm stores a batch, and returns functions that read it again: to rows, and to a batch ready to commit.
func warm(t testing.TB, text []byte) (read, decode func()) {
	store := ingesttest.Open(t, ingesttest.EventRule("views", "user"))
	d, opts := newDecoder(store.Ingester), rows.Options{ValueField: "bytes", Mention: store.Mention}
	decodeErr := d.decode(bytes.NewReader(text), "views", opts)
	if result, err := d.writer.Commit(); decodeErr != nil || err != nil || result.Samples != eventsPerBatch {
		t.Fatalf("got %+v, %v, %v", result, decodeErr, err)
	}
	read = func() {
		d.reader.Reset(bytes.NewReader(text), opts)
		for range eventsPerBatch {
			_, _ = d.reader.Next()
		}
	}
	return read, func() {
		_ = d.decode(bytes.NewReader(text), "views", opts)
		d.writer.Reset()
	}
}

func TestOnlyTheRequestAllocatesNotItsEvents(t *testing.T) {
	for _, layout := range layouts {
		_, decode := warm(t, batchText(layout.header, layout.row))
		if n := testing.AllocsPerRun(3, decode); n > eventsPerBatch/100 {
			t.Errorf("%s: %v allocations for %d events", layout.name, n, eventsPerBatch)
		}
	}
}

func BenchmarkEvents(b *testing.B) {
	for _, layout := range layouts {
		read, decode := warm(b, batchText(layout.header, layout.row))
		for i, step := range []func(){read, decode} {
			b.Run(layout.name+[]string{"/rows", "/batch"}[i], func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					step()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*eventsPerBatch), "ns/event")
			})
		}
	}
}
