package remotewrite

import (
	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// Fields of a 1.0 request.
const (
	fieldSeriesV1   = 1
	fieldMetadataV1 = 3
)

// decoderV1 reads prometheus.WriteRequest.
type decoderV1 struct{ decoder }

func newDecoderV1(in *ingest.Ingester) *decoder {
	d := &decoderV1{decoder{fieldExemplars: 3, fieldHistograms: 4}}
	return d.init(in.NewWriter(ingest.RemoteWrite1), d)
}

func (d *decoderV1) readRequest(request []byte) {
	var ours, theirs bool
	f := d.walk("WriteRequest", request)
	for f.next() {
		switch f.number {
		case fieldSeriesV1:
			ours = true
			d.queueSeries(f.bytes())
		case fieldMetadataV1:
			ours = true
			d.writeMetadata(f.bytes())
		case fieldSeriesV2:
			theirs = true
		}
	}
	if theirs && !ours {
		d.failAsOtherVersion(messageV2)
	}
}

func (d *decoderV1) queueSeries(series []byte) {
	// Nearly always: short labels, then samples, and nothing else.
	if end := skipShort(series, 0, labelTag); skipSamples(series, end) == len(series) {
		d.queue.Push(d.writer.Hash(series[:end]), entry{labels: series[:end], data: series[end:]})
		return
	}
	var start, end, labelBytes, offset int
	f := d.walk("TimeSeries", series)
	for ; f.next(); offset = len(series) - len(f.rest) {
		if f.number == fieldLabels {
			if labelBytes == 0 {
				start = offset
			}
			end = len(series) - len(f.rest)
			labelBytes += end - offset
		}
	}
	e := entry{labels: series[start:end], data: series}
	if start == 0 && labelBytes == end {
		e.data = series[end:]
	}
	// Labels with samples between them are never spelled the same way twice.
	var alias tsdb.Alias
	if labelBytes == len(e.labels) {
		alias = d.writer.Hash(e.labels)
	}
	d.queue.Push(alias, e)
}

func (d *decoderV1) readLabels(message []byte, ls *ingest.Labels) error {
	f := d.walk("TimeSeries", message)
	for f.next() {
		if f.number == fieldLabels {
			ls.Add(d.readLabel(f.bytes()))
		}
	}
	return nil
}

func (d *decoderV1) readLabel(message []byte) (name, value []byte) {
	// Nearly always it is a name and then a value, each with a length of one byte.
	const nameTag, valueTag = 1<<3 | 2, 2<<3 | 2
	if len(message) >= 4 && message[0] == nameTag && message[1] < 0x80 {
		if end := 2 + int(message[1]); end+2 <= len(message) && message[end] == valueTag && int(message[end+1]) == len(message)-end-2 && message[end+1] < 0x80 {
			return message[2:end], message[end+2:]
		}
	}
	f := d.walk("Label", message)
	for f.next() {
		switch f.number {
		case 1:
			name = f.bytes()
		case 2:
			value = f.bytes()
		}
	}
	return name, value
}

func (d *decoderV1) writeMetadata(message []byte) {
	kind := model.MetricTypeUnknown
	var family, help, unit []byte
	f := d.walk("MetricMetadata", message)
	for f.next() {
		switch f.number {
		case 1:
			kind = metricType(f.varint())
		case 2:
			family = f.bytes()
		case 4:
			help = f.bytes()
		case 5:
			unit = f.bytes()
		}
	}
	d.writer.SetMetadata(family, kind, help, unit)
}
