package view

import (
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// A Batcher gives a series' samples a stretch of time after another. The series of a [Querier] are Batchers.
type Batcher interface {
	// Extent holds all the samples.
	Extent() downsample.Span
	// Batch fills dst, which is empty, with the samples from the start of unread through a time of its choice.
	Batch(dst *raw.Samples, unread downsample.Span) (through int64, err error)
}

// Iterate returns an iterator that holds a batch at a time.
func Iterate(series Batcher, reuse chunkenc.Iterator) chunkenc.Iterator {
	it, ok := reuse.(*iterator)
	if !ok {
		it = new(iterator)
	}
	it.samples.Reset()
	it.series, it.unread, it.at, it.err = series, series.Extent(), -1, nil
	return it
}

type iterator struct {
	series  Batcher
	unread  downsample.Span
	samples raw.Samples
	at      int
	err     error
}

func (it *iterator) Next() chunkenc.ValueType {
	it.at++
	for it.at >= it.samples.Len() {
		if it.unread.Empty() || it.err != nil {
			return chunkenc.ValNone
		}
		it.load()
	}
	return it.valueType()
}

func (it *iterator) load() {
	it.samples.Reset()
	it.at = 0
	it.unread.Lo, it.err = it.series.Batch(&it.samples, it.unread)
}

// timestamp tells vet that Seek is not meant to be io.Seeker's.
type timestamp = int64

func (it *iterator) Seek(t timestamp) chunkenc.ValueType {
	before := max(t, downsample.Never) - 1
	for {
		if it.at = downsample.Seek(it.samples.T, min(max(it.at, 0), it.samples.Len()), before); it.at < it.samples.Len() {
			return it.valueType()
		}
		it.unread.Lo = max(it.unread.Lo, before)
		if it.unread.Empty() || it.err != nil {
			return chunkenc.ValNone
		}
		it.load()
	}
}

func (it *iterator) valueType() chunkenc.ValueType {
	switch {
	case len(it.samples.H) == 0 || it.samples.H[it.at].IsZero():
		return chunkenc.ValFloat
	case it.samples.H[it.at].Int != nil:
		return chunkenc.ValHistogram
	}
	return chunkenc.ValFloatHistogram
}

func (it *iterator) At() (int64, float64) { return it.AtT(), it.samples.V[it.at] }
func (it *iterator) AtT() int64           { return it.samples.T[it.at] }
func (it *iterator) Err() error           { return it.err }

func (it *iterator) AtST() int64 {
	if len(it.samples.Start) == 0 {
		return 0
	}
	return it.samples.Start[it.at]
}

func (it *iterator) AtHistogram(dst *histogram.Histogram) (int64, *histogram.Histogram) {
	if dst == nil {
		dst = new(histogram.Histogram)
	}
	it.samples.H[it.at].Int.CopyTo(dst)
	return it.AtT(), dst
}

func (it *iterator) AtFloatHistogram(dst *histogram.FloatHistogram) (int64, *histogram.FloatHistogram) {
	return it.AtT(), it.samples.H[it.at].ToFloat(dst)
}
