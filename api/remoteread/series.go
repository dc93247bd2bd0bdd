package remoteread

import (
	"cmp"
	"context"

	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
)

// wireSeries is a series as it is sent: iterating stops when the client leaves,
// and start times are hidden, since they would select chunk encodings that most
// clients cannot decode.
type wireSeries struct {
	storage.Series
	ctx context.Context
}

func (s wireSeries) Iterator(reuse chunkenc.Iterator) chunkenc.Iterator {
	if it, ok := reuse.(*wireIterator); ok {
		reuse = it.Iterator
	}
	return &wireIterator{Iterator: s.Series.Iterator(reuse), ctx: s.ctx}
}

type wireIterator struct {
	chunkenc.Iterator
	ctx  context.Context
	read int
}

const samplesBetweenChecks = 1024

func (it *wireIterator) Next() chunkenc.ValueType {
	if it.read++; it.read%samplesBetweenChecks == 0 && it.ctx.Err() != nil {
		return chunkenc.ValNone
	}
	return it.Iterator.Next()
}

func (*wireIterator) AtST() int64 { return 0 }

func (it *wireIterator) Err() error { return cmp.Or(it.Iterator.Err(), it.ctx.Err()) }
