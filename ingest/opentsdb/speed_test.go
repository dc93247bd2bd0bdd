package opentsdb

import (
	"fmt"
	"testing"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

const pointsPerBatch = 500

// path is a way from text to a batch that is ready to commit.
type path struct {
	name   string
	text   func(first int) []byte
	reader func(*ingest.Ingester) (*ingest.Writer, func([]byte) error)
}

func lines(format string) func(int) []byte {
	return func(first int) (text []byte) {
		for i := first; i < first+pointsPerBatch; i++ {
			text = fmt.Appendf(text, format, float64(i)*12.25, i%250, i/250)
		}
		return text
	}
}

func lineReader(in *ingest.Ingester) (*ingest.Writer, func([]byte) error) {
	it := newInterpreter(NewServer(in, "", nil))
	return it.writer, func(text []byte) error { it.interpret(text); return nil }
}

var paths = []path{
	{"lines", lines("put node_cpu_seconds_total 1700000000 %.2f cpu=%d env=production instance=host-%d job=node mode=idle region=eu-west-1\n"), lineReader},
	{"events", lines("put views 1700000000 %.0f url=/page/%d user=visitor-%d site=a\n"), lineReader},
	{
		"json",
		func(first int) []byte {
			text := lines(`,{"metric":"node_cpu_seconds_total","timestamp":1700000000,"value":%.2f,` +
				`"tags":{"cpu":"%d","env":"production","instance":"host-%d","job":"node","mode":"idle","region":"eu-west-1"}}`)(first)
			return fmt.Appendf(nil, "[%s]", text[1:])
		},
		func(in *ingest.Ingester) (*ingest.Writer, func([]byte) error) {
			d := newPointDecoder(in)
			return d.writer, d.decode
		},
	},
}

// warm stores some batches, and returns a function that reads the next of them again.
func (p path) warm(t testing.TB, batches int) func() {
	writer, read := p.reader(ingesttest.Open(t, ingesttest.EventRule("views", "user")).Ingester)
	texts := make([][]byte, batches)
	for i := range texts {
		texts[i] = p.text(i * pointsPerBatch)
		readErr := read(texts[i])
		if result, err := writer.Commit(); readErr != nil || err != nil || result.Samples != pointsPerBatch {
			t.Fatalf("got %+v, %v, %v", result, readErr, err)
		}
	}
	next := 0
	return func() {
		_ = read(texts[next%batches])
		writer.Reset()
		next++
	}
}

func TestWarmPathsDoNotAllocate(t *testing.T) {
	for _, p := range paths {
		// The count is the whole process's, in which the store's own jobs run now and then.
		readBatch := p.warm(t, 1)
		if n := min(testing.AllocsPerRun(20, readBatch), testing.AllocsPerRun(20, readBatch), testing.AllocsPerRun(20, readBatch)); n != 0 {
			t.Errorf("%s: %v allocations a batch", p.name, n)
		}
	}
}

// BenchmarkDecode measures from text to a batch ready to commit, over 100,000 spellings.
func BenchmarkDecode(b *testing.B) {
	for _, p := range paths {
		b.Run(p.name, func(b *testing.B) {
			readBatch := p.warm(b, 100_000/pointsPerBatch)
			for b.Loop() {
				readBatch()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*pointsPerBatch), "ns/point")
		})
	}
}
