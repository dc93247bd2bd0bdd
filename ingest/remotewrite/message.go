package remotewrite

import (
	"cmp"
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

// The fields that rollcall.v1.WriteRequest adds to those of 1.0.
const (
	fieldEvents  = 6
	fieldKey     = 7
	fieldPartial = 8
)

// A MessageWriter stores messages of Rollcall's own API, rollcall.v1.WriteRequest,
// whose series are laid out as in 1.0. It is for one goroutine. Reuse it.
type MessageWriter struct{ series, events *messageDecoder }

// NewMessageWriter returns a MessageWriter that writes to in.
func NewMessageWriter(in *ingest.Ingester) *MessageWriter {
	return &MessageWriter{newMessageDecoder(in, ingest.OwnSeries, fieldSeriesV1), newMessageDecoder(in, ingest.OwnEvents, fieldEvents)}
}

// Write stores a message durably, and tells whether it asks for partial success. Its
// idempotency key is the given one unless it has its own. A malformed one stores nothing.
func (w *MessageWriter) Write(message []byte, key string, numbers *Numbers) (result ingest.Result, partial bool, err error) {
	w.series.numbers, w.events.numbers = numbers, numbers
	defer func() { w.series.numbers, w.events.numbers = nil, nil }()
	decoders := []*messageDecoder{w.series}
	err = w.series.decode(message)
	if err == nil && w.series.hasEvents {
		decoders, err = append(decoders, w.events), w.events.decode(message)
	}
	for _, d := range decoders {
		var part ingest.Result
		if err == nil {
			part, err = d.commit(cmp.Or(string(d.key), key))
		}
		result = sum(result, part)
	}
	if err != nil {
		w.events.writer.Reset()
		w.series.writer.Fail(http.Header{}, err)
		return ingest.Result{}, false, err
	}
	return result, w.series.partial, nil
}

func sum(a, b ingest.Result) ingest.Result {
	return ingest.Result{
		Samples: a.Samples + b.Samples, Histograms: a.Histograms + b.Histograms, Exemplars: a.Exemplars + b.Exemplars,
		Duplicates: a.Duplicates + b.Duplicates, Standby: a.Standby + b.Standby,
		Refused: a.Refused + b.Refused, Reasons: append(a.Reasons, b.Reasons...),
	}
}

// A messageDecoder writes one of a message's two lists of series.
type messageDecoder struct {
	decoderV1
	list    protowire.Number
	numbers *Numbers
	labels  []byte
	hashing uint64 // differs whenever the same labels would have another alias

	key                []byte
	hasEvents, partial bool
}

func newMessageDecoder(in *ingest.Ingester, format ingest.Format, list protowire.Number) *messageDecoder {
	d := &messageDecoder{decoderV1: decoderV1{decoder{fieldExemplars: 3, fieldHistograms: 4, hasStartTimes: true}}, list: list}
	d.init(in.NewWriter(format), d)
	return d
}

func (d *messageDecoder) readRequest(request []byte) {
	d.key, d.hasEvents, d.partial = nil, false, false
	d.hashing = d.writer.Hash(nil).Lo | 1
	f := d.walk("WriteRequest", request)
	for f.next() {
		switch f.number {
		case d.list:
			d.queueNumbered(f.bytes())
		case fieldMetadataV1:
			if d.list == fieldSeriesV1 {
				d.writeMetadata(f.bytes())
			}
		case fieldEvents:
			d.hasEvents = true
		case fieldKey:
			d.key = f.bytes()
		case fieldPartial:
			d.partial = f.varint() != 0
		}
	}
}

func (d *messageDecoder) commit(key string) (ingest.Result, error) {
	if key != "" {
		d.writer.Once([]byte("rollcall.v1.WriteRequest"), []byte{byte(d.list)}, []byte(key))
	}
	return d.writer.Commit()
}
