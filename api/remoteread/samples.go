package remoteread

import (
	"context"
	"fmt"
	"math"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
)

// sendSamples answers with one ReadResponse.
func (h *handler) sendSamples(ctx context.Context, out *output, queries []*prompb.Query) error {
	var response prompb.ReadResponse
	reader := sampleReader{limit: h.MaxSampleBytes}
	for _, q := range queries {
		result := &prompb.QueryResult{}
		err := h.eachSeries(ctx, q, func(s storage.Series) error {
			series, err := reader.read(s)
			if len(series.Samples)+len(series.Histograms) > 0 {
				result.Timeseries = append(result.Timeseries, series)
			}
			return err
		})
		if err != nil {
			return err
		}
		response.Results = append(response.Results, result)
	}
	message, err := response.Marshal()
	if err != nil {
		return err
	}
	out.Header().Set("Content-Type", "application/x-protobuf")
	out.Header().Set("Content-Encoding", "snappy")
	_, err = out.Write(snappy.Encode(nil, message))
	return err
}

// sampleReader turns series into messages until their total size passes a limit.
type sampleReader struct {
	limit, size int
	it          chunkenc.Iterator
}

func (r *sampleReader) read(s storage.Series) (*prompb.TimeSeries, error) {
	const fieldHeader = 2 // a tag and a length
	series := &prompb.TimeSeries{Labels: prompb.FromLabels(s.Labels(), nil)}
	r.size += series.Size()
	r.it = s.Iterator(r.it)
	for kind := r.it.Next(); kind != chunkenc.ValNone; kind = r.it.Next() {
		if kind == chunkenc.ValFloat {
			sample := floatAt(r.it)
			series.Samples = append(series.Samples, sample)
			r.size += fieldHeader + sample.Size()
		} else {
			h := histogramAt(r.it, kind)
			series.Histograms = append(series.Histograms, h)
			r.size += fieldHeader + h.Size()
		}
		if r.size > r.limit {
			return series, fmt.Errorf("%w: the samples exceed the limit of %d bytes; ask for less, or for streamed chunks", errBadRequest, r.limit)
		}
	}
	return series, r.it.Err()
}

// negativeZero is a Sample's value field holding -0, which the generated code
// would take for the default and leave out.
var negativeZero = []byte{1<<3 | 1, 0, 0, 0, 0, 0, 0, 0, 0x80}

func floatAt(it chunkenc.Iterator) prompb.Sample {
	t, v := it.At()
	if v == 0 && math.Signbit(v) {
		return prompb.Sample{Timestamp: t, XXX_unrecognized: negativeZero}
	}
	return prompb.Sample{Timestamp: t, Value: v}
}

func histogramAt(it chunkenc.Iterator, kind chunkenc.ValueType) prompb.Histogram {
	if kind == chunkenc.ValHistogram {
		return prompb.FromIntHistogram(it.AtHistogram(nil))
	}
	return prompb.FromFloatHistogram(it.AtFloatHistogram(nil))
}
