package promjson

import (
	"bytes"
	"runtime"
	"sync"

	"github.com/prometheus/prometheus/promql"
)

// A batch of series has about this many points: some hundreds of microseconds of work.
const batchPoints = 8 << 10

var batchBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// matrix writes a large matrix in batches, which are formatted on all cores and
// written in order. Only a few are ahead at any time.
func (w *Writer) matrix(m promql.Matrix) {
	batch, rest := cutBatch(m)
	if len(rest) == 0 {
		Array(w, m, w.series)
		return
	}
	var ahead []chan *bytes.Buffer
	for separator := "["; w.err == nil && len(batch)+len(ahead) > 0; separator = "," {
		for ; len(batch) > 0 && len(ahead) < 2*runtime.GOMAXPROCS(0); batch, rest = cutBatch(rest) {
			done := make(chan *bytes.Buffer, 1)
			ahead = append(ahead, done)
			go format(batch, done)
		}
		formatted := <-ahead[0]
		ahead = ahead[1:]
		w.Raw(separator)
		w.buf = append(w.buf, formatted.Bytes()[1:formatted.Len()-1]...)
		if batchBuffers.Put(formatted); len(w.buf) >= BufferSize {
			w.flush()
		}
	}
	w.Raw("]")
}

func cutBatch(m promql.Matrix) (batch, rest promql.Matrix) {
	n := 0
	for points := 0; n < len(m) && points < batchPoints; n++ {
		points += 1 + len(m[n].Floats) + len(m[n].Histograms)
	}
	return m[:n], m[n:]
}

// format sends a batch as an array.
func format(batch promql.Matrix, done chan<- *bytes.Buffer) {
	formatted := batchBuffers.Get().(*bytes.Buffer)
	formatted.Reset()
	w := NewWriter(formatted)
	Array(w, batch, w.series)
	_ = w.Close() // a buffer takes any write
	done <- formatted
}
