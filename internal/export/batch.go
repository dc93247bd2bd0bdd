package export

import (
	"fmt"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
)

// A batch is a line of JSON Lines, so these keep lines short.
const (
	maxBatchFloats     = 5000
	maxBatchHistograms = 100
)

// A batch is successive samples of one series: either all floats or all histograms.
type batch struct {
	times      []int64
	values     []float64
	histograms [][]byte // as JSON
}

// A batcher decodes the chunks of one series after another, and passes the sink what the export wants of them.
type batcher struct {
	*exporter
	window window
	batch  batch
	it     chunkenc.Iterator

	labels  labels.Labels
	skipped hours // in which the samples are, or include, the sums of events
	seen    hours
}

func (b *batcher) addChunks(chunks []prompb.Chunk) error {
	for _, c := range chunks {
		chunk, err := chunkenc.FromData(chunkenc.Encoding(c.Type), c.Data)
		if err != nil {
			return fmt.Errorf("a chunk of %s: %w", b.labels, err)
		}
		b.it = chunk.Iterator(b.it)
		for kind := b.it.Next(); kind != chunkenc.ValNone; kind = b.it.Next() {
			if err := b.addSample(kind); err != nil {
				return err
			}
		}
		if err := b.it.Err(); err != nil {
			return fmt.Errorf("a chunk of %s: %w", b.labels, err)
		}
	}
	return nil
}

func (b *batcher) addSample(kind chunkenc.ValueType) error {
	t := b.it.AtT()
	hour := b.window.hourOf(t)
	if b.seen |= hour; t < b.window.from || t >= b.window.to || b.skipped&hour != 0 {
		return nil
	}
	v, histogram := b.at(kind)
	if value.IsStaleNaN(v) && b.Format != formatJSONL {
		b.report.stale.add(b.labels, 1) // as a NaN, it would spoil every sum over the column
		return nil
	}
	floats, histograms := len(b.batch.values), len(b.batch.histograms)
	if histogram == nil && histograms > 0 || histogram != nil && floats > 0 || floats == maxBatchFloats || histograms == maxBatchHistograms {
		if err := b.flush(); err != nil {
			return err
		}
	}
	if b.batch.times = append(b.batch.times, t); histogram == nil {
		b.batch.values = append(b.batch.values, v)
	} else {
		b.batch.histograms = append(b.batch.histograms, histogram)
	}
	return nil
}

// at returns a float, or a histogram and its sum.
func (b *batcher) at(kind chunkenc.ValueType) (float64, []byte) {
	switch kind {
	case chunkenc.ValHistogram:
		_, h := b.it.AtHistogram(nil)
		return h.Sum, intHistogramJSON(h)
	case chunkenc.ValFloatHistogram:
		_, h := b.it.AtFloatHistogram(nil)
		return h.Sum, floatHistogramJSON(h)
	}
	_, v := b.it.At()
	return v, nil
}

func (b *batcher) flush() error {
	if len(b.batch.times) == 0 {
		return nil
	}
	err := b.sink.writeSamples(b.labels, &b.batch)
	b.progress.wrote(len(b.batch.times))
	b.batch = batch{b.batch.times[:0], b.batch.values[:0], b.batch.histograms[:0]}
	return err
}
