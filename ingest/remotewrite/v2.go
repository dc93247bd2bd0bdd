package remotewrite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// Fields of a 2.0 request, and of its TimeSeries.
const (
	fieldSymbols    = 4
	fieldSeriesV2   = 5
	fieldMetadataV2 = 5
)

// A few bytes can declare a symbol or refer to a long one, so the limit on the
// body does not bound the memory that a request needs.
const (
	maxSymbols       = 1 << 20
	maxExpandedBytes = 4 * ingest.MaxBodyBytes
)

var (
	errOddReferences  = errors.New("an odd number of label references")
	errTooManySymbols = fmt.Errorf("%w: more than %d symbols", ingest.ErrTooLarge, maxSymbols)
	errExpandsTooFar  = fmt.Errorf("%w: its references stand for more than %d MiB of symbols", ingest.ErrTooLarge, maxExpandedBytes>>20)
)

// blankMetadata is an empty Metadata field, which Prometheus sends unless it has some.
const blankMetadata = "\x2a\x00"

type symbol struct {
	hash tsdb.Alias
	text []byte
}

// symbolBytes is what a symbol counts for among the bytes that a request expands to.
const symbolBytes = 16

// weights are random and odd, one for each place among a series' references.
var weights = func() (all [maxReferences]uint64) {
	for i := range all {
		all[i] = rand.Uint64() | 1
	}
	return all
}()

// addTo adds the symbol, at a place, to a series' alias. The symbols' hashes are
// random and secret already, so their weighted sum needs no further mixing.
func (s *symbol) addTo(alias tsdb.Alias, place int) tsdb.Alias {
	return tsdb.Alias{Hi: alias.Hi + s.hash.Hi*weights[place], Lo: alias.Lo + s.hash.Lo*weights[place]}
}

// familyMetadata is a Metadata message and the reference to its series' name.
type familyMetadata struct {
	kind             model.MetricType
	name, help, unit uint32
}

// decoderV2 reads io.prometheus.write.v2.Request.
type decoderV2 struct {
	decoder
	symbols []symbol
	refs    []uint32
	// described spares the series of one metric from repeating its metadata.
	described familyMetadata
}

// maxReferences is enough for a series with too many labels to be refused as such.
const maxReferences = 2 * (ingest.MaxLabels + 1)

func newDecoderV2(in *ingest.Ingester) *decoder {
	d := &decoderV2{decoder: decoder{fieldHistograms: 3, fieldExemplars: 4, hasStartTimes: true}}
	return d.init(in.NewWriter(ingest.RemoteWrite2), d)
}

func (d *decoderV2) readRequest(request []byte) {
	d.symbols, d.described = d.symbols[:0], familyMetadata{}
	var ours, theirs bool
	// The symbols may follow the series that use them.
	f := d.walk("Request", request)
	for f.next() {
		switch f.number {
		case fieldSymbols:
			d.addSymbol(f.bytes())
		case fieldSeriesV2:
			ours = true
		case fieldSeriesV1:
			theirs = true
		}
	}
	if theirs && !ours {
		d.failAsOtherVersion(messageV1)
	}
	f = d.walk("Request", request)
	for f.next() {
		if f.number == fieldSeriesV2 {
			d.queueSeries(f.bytes())
		}
	}
}

func (d *decoderV2) addSymbol(text []byte) {
	if len(d.symbols) == maxSymbols {
		d.fail(errTooManySymbols)
		return
	}
	d.symbols = append(d.symbols, symbol{d.writer.Hash(text), text})
	d.expand(symbolBytes)
}

// expand counts bytes that the request stands for but does not hold.
func (d *decoderV2) expand(n int) {
	if d.expanded += n; d.expanded > maxExpandedBytes {
		d.fail(errExpandsTooFar)
	}
}

// text returns a symbol whose reference has been checked.
func (d *decoderV2) text(ref uint32) []byte {
	d.expand(len(d.symbols[ref].text))
	return d.symbols[ref].text
}

func (d *decoderV2) checkReference(ref uint32) error {
	if uint64(ref) >= uint64(len(d.symbols)) {
		return fmt.Errorf("reference %d is outside the table of %d symbols", ref, len(d.symbols))
	}
	return nil
}

func (d *decoderV2) queueSeries(series []byte) {
	if d.queueUsualSeries(series) {
		return
	}
	blank := familyMetadata{kind: model.MetricTypeUnknown}
	meta, native := blank, false
	start, end := 0, len(series) // of what is left to write: not labels before it or metadata after it
	d.refs = d.refs[:0]
	f := d.walk("TimeSeries", series)
	for offset := 0; f.next(); offset = len(series) - len(f.rest) {
		switch f.number {
		case fieldLabels:
			if d.readReferences(&f); offset == start {
				start = len(series) - len(f.rest)
			}
		case d.fieldHistograms:
			native = true
		case fieldMetadataV2:
			if d.readMetadata(f.bytes(), &meta); len(f.rest) == 0 {
				end = offset
			}
		}
		if n := skipSamples(f.rest, 0); n <= len(f.rest) {
			f.rest = f.rest[n:]
		}
	}
	alias, ok := d.alias()
	if ok && meta != blank {
		d.writeMetadata(meta, native)
	}
	d.queue.Push(alias, entry{labels: series, data: series[start:end]})
}

// queueUsualSeries queues a series if it has the shape that nearly all have:
// sound references of one or two bytes, samples, and metadata that is blank or absent.
func (d *decoderV2) queueUsualSeries(series []byte) bool {
	if len(series) < 2 || series[0] != labelTag || series[1] >= 0x80 {
		return false
	}
	start := 2 + int(series[1])
	end := skipSamples(series, start)
	if end > len(series) || (end < len(series) && string(series[end:]) != blankMetadata) {
		return false
	}
	var alias tsdb.Alias
	refs, symbols := series[2:start], d.symbols
	for i, place := 0, 0; i < len(refs); i, place = i+1, place+1 {
		ref := int(refs[i])
		if ref >= 0x80 {
			if i++; i == len(refs) || refs[i] >= 0x80 {
				return false
			}
			ref = ref&0x7f | int(refs[i])<<7
		}
		if ref >= len(symbols) {
			return false
		}
		alias = symbols[ref].addTo(alias, place)
	}
	d.queue.Push(alias, entry{labels: series, data: series[start:end]})
	return true
}

// readReferences appends a field of references, packed or not, to d.refs.
func (d *decoderV2) readReferences(f *fields) {
	refs := d.refs
	if f.kind != protowire.BytesType {
		refs = append(refs, uint32(f.varint()))
	} else {
		for b := f.payload; len(b) > 0 && len(refs) <= maxReferences; {
			ref, n := binary.Uvarint(b)
			if n <= 0 {
				d.corrupt(f.message, errors.New("a label reference is not a varint"))
				return
			}
			refs, b = append(refs, uint32(ref)), b[n:]
		}
	}
	d.refs = refs[:min(len(refs), maxReferences)]
}

// alias hashes the series that d.refs stand for, unless one of them is out of range.
func (d *decoderV2) alias() (alias tsdb.Alias, ok bool) {
	for i, ref := range d.refs {
		if uint64(ref) >= uint64(len(d.symbols)) {
			return tsdb.Alias{}, false
		}
		alias = d.symbols[ref].addTo(alias, i)
	}
	return alias, true
}

func (d *decoderV2) readLabels(message []byte, ls *ingest.Labels) error {
	d.refs = d.refs[:0]
	f := d.walk("TimeSeries", message)
	for f.next() {
		if f.number == fieldLabels {
			d.readReferences(&f)
		}
	}
	// With one reference missing, any value may stand where a name should.
	if len(d.refs)%2 != 0 {
		return errOddReferences
	}
	for i := 0; i < len(d.refs); i += 2 {
		if err := d.checkReference(max(d.refs[i], d.refs[i+1])); err != nil {
			return err
		}
		ls.Add(d.text(d.refs[i]), d.text(d.refs[i+1]))
	}
	return nil
}

func (d *decoderV2) readMetadata(message []byte, meta *familyMetadata) {
	f := d.walk("Metadata", message)
	for f.next() {
		switch f.number {
		case 1:
			meta.kind = metricType(f.varint())
		case 3:
			meta.help = uint32(f.varint())
		case 4:
			meta.unit = uint32(f.varint())
		}
	}
}

// writeMetadata describes the family of the series that d.refs stand for.
func (d *decoderV2) writeMetadata(meta familyMetadata, native bool) {
	for i := 0; i+1 < len(d.refs); i += 2 {
		if string(d.symbols[d.refs[i]].text) == model.MetricNameLabel {
			meta.name = d.refs[i+1]
			break
		}
	}
	if meta.name == 0 || meta == d.described {
		return
	}
	d.described = meta
	if err := d.checkReference(max(meta.help, meta.unit)); err != nil {
		d.writer.RefuseInput(fmt.Errorf("metadata: %w", err))
		return
	}
	family := d.text(meta.name)
	if !native {
		family = familyOf(family, meta.kind)
	}
	d.writer.SetMetadata(family, meta.kind, d.text(meta.help), d.text(meta.unit))
}

// familyOf returns the family that a series of floats belongs to. 1.0 names the
// family, and the metadata API answers by it, but 2.0 names only the series.
func familyOf(name []byte, kind model.MetricType) []byte {
	if kind == model.MetricTypeHistogram || kind == model.MetricTypeGaugeHistogram || kind == model.MetricTypeSummary {
		for _, suffix := range [...]string{"_bucket", "_sum", "_count", "_gsum", "_gcount"} {
			if family, ok := bytes.CutSuffix(name, []byte(suffix)); ok {
				return family
			}
		}
	}
	return name
}
