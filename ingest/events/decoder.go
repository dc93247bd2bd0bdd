package events

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/events/rows"
)

// The size of a body does not bound its batch: a table's row can be two bytes,
// and the header's names count again in each.
const (
	maxRows          = 2_000_000
	maxExpandedBytes = 256 << 20
)

var errTooMany = fmt.Errorf("%w: the limits are %d rows, and %d MiB of labels with their names counted in every row; send it in parts",
	ingest.ErrTooLarge, maxRows, maxExpandedBytes>>20)

// maxSpelled is how many bytes of spellings wait in the queue before it is flushed.
const maxSpelled = 32 << 10

// The forms of an event's labels.
const (
	formTexts = iota // names and values in turn, each after its length
	formFlat         // as in the input
)

// event is a row that waits in the queue.
type event struct {
	spelling []byte // the metric after its length, and then the labels in one of the forms below
	line     int
	t        int64
	v        float64
}

// decoder writes rows to a Writer.
type decoder struct {
	reader  rows.Reader
	writer  *ingest.Writer
	queue   *ingest.Queue[event]
	spelled []byte
}

func newDecoder(in *ingest.Ingester) *decoder {
	d := &decoder{writer: in.NewWriter(ingest.Events)}
	d.queue = ingest.NewQueue(d.writer, d)
	return d
}

// decode writes all of src. After an error the batch must be dropped.
func (d *decoder) decode(src io.Reader, metric string, opts rows.Options) error {
	d.reader.Reset(src, opts)
	switch more, err := d.decodeSome(metric, maxRows, maxExpandedBytes); {
	case err != nil:
		return fmt.Errorf("%w: %w", ingest.ErrMalformed, err)
	case more:
		return errTooMany
	}
	return nil
}

// decodeSome writes rows until the input ends or a limit is passed, and reports whether it was a limit.
func (d *decoder) decodeSome(metric string, rowLimit, byteLimit int) (more bool, err error) {
	defer d.flush()
	for count, expanded := 0, 0; count <= rowLimit && expanded <= byteLimit; count++ {
		if len(d.spelled) > maxSpelled {
			d.flush()
		}
		if spelled, row := d.reader.NextFlat(append(appendText(d.spelled, metric), formFlat)); row != nil {
			expanded += len(spelled) - len(d.spelled)
			d.queueSpelled(spelled, row)
			continue
		}
		row, err := d.reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return false, nil
		case err != nil:
			return false, err
		case row.Err != nil:
			// Its cells may have shifted, so no rule can say which of them to hide: show none.
			d.flush()
			d.writer.RefuseInput(row.Err)
			d.writer.Locate(row.Line)
			continue
		}
		expanded += d.push(metric, row)
	}
	return true, nil
}

// push queues a copy of a row, which lasts only until the next, and returns its labels' size.
func (d *decoder) push(metric string, row *rows.Row) int {
	size, b := len(metric), append(appendText(d.spelled, metric), formTexts)
	for i := range row.Labels {
		l := &row.Labels[i]
		b, size = appendText(appendText(b, l.Name), l.Value), size+len(l.Name)+len(l.Value)
	}
	d.queueSpelled(b, row)
	return size
}

// queueSpelled queues a row, given the spellings with its own appended.
func (d *decoder) queueSpelled(spelled []byte, row *rows.Row) {
	own := spelled[len(d.spelled):]
	d.spelled = spelled
	d.queue.Push(d.writer.Hash(own), event{own, row.Line, row.Time, row.Value})
}

func (d *decoder) flush() {
	d.queue.Flush()
	d.spelled = d.spelled[:0]
}

func appendText[Text string | []byte](dst []byte, text Text) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(text))), text...)
}

func cutText(b []byte) (text, rest []byte) {
	end := 4 + binary.LittleEndian.Uint32(b)
	return b[4:end], b[end:]
}

// Labels implements ingest.Decoder.
func (d *decoder) Labels(e *event, ls *ingest.Labels) error {
	metric, rest := cutText(e.spelling)
	ls.AddMetricName(metric)
	if rest[0] == formFlat {
		rows.AddFlatLabels(ls, rest[1:])
		return nil
	}
	for rest = rest[1:]; len(rest) > 0; {
		var name, value []byte
		name, rest = cutText(rest)
		value, rest = cutText(rest)
		ls.Add(name, value)
	}
	return nil
}

// Write implements ingest.Decoder.
func (d *decoder) Write(e *event) {
	if d.writer.Add(0, e.t, e.v) != nil {
		d.writer.Locate(e.line)
	}
}
