package remotewrite

import (
	"fmt"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/histogram"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// Field numbers that the two versions share.
const (
	fieldLabels  = 1 // of a TimeSeries and of an Exemplar
	fieldSamples = 2
)

// entry is a TimeSeries message. The two parts may overlap.
type entry struct {
	labels []byte // holds every label field
	data   []byte // holds every other field
}

// version is what differs between 1.0 and 2.0.
type version interface {
	// readRequest queues the series of a request and writes its metadata.
	readRequest(request []byte)
	// readLabels adds the labels of a TimeSeries or an Exemplar to ls.
	readLabels(message []byte, ls *ingest.Labels) error
}

// decoder writes requests of one version to a Writer.
type decoder struct {
	version
	fieldHistograms, fieldExemplars protowire.Number
	hasStartTimes                   bool

	writer         *ingest.Writer
	queue          *ingest.Queue[entry]
	exemplarLabels ingest.Labels
	times          [runLength]int64
	values         [runLength]float64
	expanded       int   // bytes of symbols that the request has referred to
	err            error // fails the whole request
}

func (d *decoder) init(w *ingest.Writer, v version) *decoder {
	d.version, d.writer, d.queue = v, w, ingest.NewQueue(w, d)
	return d
}

// decode writes a request. After an error the batch must be dropped.
func (d *decoder) decode(request []byte) error {
	d.err, d.expanded = nil, 0
	d.readRequest(request)
	d.queue.Flush()
	return d.err
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// failAsOtherVersion is for a request that has only the other version's
// fields. To skip them as unknown would acknowledge samples and store none.
func (d *decoder) failAsOtherVersion(message string) {
	d.fail(fmt.Errorf("%w: the body looks like a %s; send it with Content-Type: %s;proto=%[2]s", ingest.ErrMalformed, message, protobufType))
}

// Labels implements ingest.Decoder.
func (d *decoder) Labels(e *entry, ls *ingest.Labels) error { return d.readLabels(e.labels, ls) }

// Write implements ingest.Decoder.
func (d *decoder) Write(e *entry) {
	for rest := e.data; len(rest) > 0; {
		n, size := usualSamples(rest, &d.times, &d.values)
		if n > 0 {
			d.writer.AddMany(d.times[:n], d.values[:n])
			rest = rest[size:]
		} else {
			rest = d.writeField(rest)
		}
	}
}

// writeField writes the first of some TimeSeries fields and returns the others.
func (d *decoder) writeField(b []byte) []byte {
	f := d.walk("TimeSeries", b)
	if !f.next() {
		return nil
	}
	switch f.number {
	case fieldSamples:
		d.writeSample(f.bytes())
	case d.fieldHistograms:
		d.writeHistogram(f.bytes())
	case d.fieldExemplars:
		d.writeExemplar(f.bytes())
	}
	return f.rest
}

func (d *decoder) writeSample(message []byte) {
	var start, t int64
	var v float64
	f := d.walk("Sample", message)
	for f.next() {
		switch {
		case f.number == 1:
			v = f.double()
		case f.number == 2:
			t = f.varint()
		case f.number == 3 && d.hasStartTimes:
			start = f.varint()
		}
	}
	_ = d.writer.Add(start, t, v) // The Writer keeps the refusals.
}

func (d *decoder) writeExemplar(message []byte) {
	var t int64
	var v float64
	f := d.walk("Exemplar", message)
	for f.next() {
		switch f.number {
		case 2:
			v = f.double()
		case 3:
			t = f.varint()
		}
	}
	d.exemplarLabels = d.exemplarLabels[:0]
	if err := d.readLabels(message, &d.exemplarLabels); err != nil {
		d.writer.Refuse(fmt.Errorf("exemplar: %w", err))
		return
	}
	d.writer.AddExemplar(t, v, d.exemplarLabels)
}

// writeHistogram leaves the decoding to upstream, whose 2.0 message is that of
// 1.0 with a start time.
func (d *decoder) writeHistogram(message []byte) {
	var sent writev2.Histogram
	if err := sent.Unmarshal(message); err != nil {
		d.corrupt("Histogram", err)
		return
	}
	if !d.hasStartTimes {
		sent.StartTimestamp = 0
	}
	var h tsdb.Histogram
	var reduce func(schema int32) error
	if sent.IsFloatHistogram() {
		h.Float = sent.ToFloatHistogram()
		reduce = h.Float.ReduceResolution
	} else {
		h.Int = sent.ToIntHistogram()
		reduce = h.Int.ReduceResolution
	}
	if sent.Schema > histogram.ExponentialSchemaMax && sent.Schema <= histogram.ExponentialSchemaMaxReserved {
		if err := reduce(histogram.ExponentialSchemaMax); err != nil {
			d.writer.Refuse(fmt.Errorf("histogram: %w", err))
			return
		}
	}
	d.writer.AddHistogram(sent.StartTimestamp, sent.Timestamp, h)
}

var metricTypes = [...]model.MetricType{
	model.MetricTypeUnknown, model.MetricTypeCounter, model.MetricTypeGauge, model.MetricTypeHistogram,
	model.MetricTypeGaugeHistogram, model.MetricTypeSummary, model.MetricTypeInfo, model.MetricTypeStateset,
}

func metricType(number int64) model.MetricType {
	if number < 0 || number >= int64(len(metricTypes)) {
		return model.MetricTypeUnknown
	}
	return metricTypes[number]
}
