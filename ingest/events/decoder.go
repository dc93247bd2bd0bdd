package events

import (
	"errors"
	"fmt"
	"io"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/events/rows"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const maxReasons = 5

// The size of a body does not bound its batch: a table's row can be two bytes,
// and the header's names count again in each.
const (
	maxRows          = 2_000_000
	maxExpandedBytes = 256 << 20
)

var errTooMany = fmt.Errorf("%w: the limits are %d rows, and %d MiB of labels with their names counted in every row; send it in parts",
	ingest.ErrTooLarge, maxRows, maxExpandedBytes>>20)

// decoder writes rows to a Writer.
type decoder struct {
	reader  rows.Reader
	writer  *ingest.Writer
	queue   *ingest.Queue[*rows.Row]
	metric  []byte
	reasons []string // as the Writer's, but with lines
}

func newDecoder(in *ingest.Ingester) *decoder {
	d := &decoder{writer: in.NewWriter(ingest.Events)}
	d.queue = ingest.NewQueue(d.writer, d)
	return d
}

// decode writes all of src. After an error the batch must be dropped.
func (d *decoder) decode(src io.Reader, metric string, opts rows.Options) error {
	d.reader.Reset(src, opts)
	d.metric, d.reasons = append(d.metric[:0], metric...), nil
	for count, expanded := 0, 0; count <= maxRows && expanded <= maxExpandedBytes; count++ {
		row, err := d.reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%w: %w", ingest.ErrMalformed, err)
		case row.Err != nil:
			// Its cells may have shifted, so no rule can say which of them to hide: show none.
			d.writer.RefuseInput(row.Err)
			d.explain(row, row.Err.Error)
			continue
		}
		// Events have no alias to look up, and the row lasts only until the next.
		d.queue.Push(tsdb.Alias{}, row)
		d.queue.Flush()
		expanded += len(metric)
		for _, l := range row.Labels {
			expanded += len(l.Name) + len(l.Value)
		}
	}
	return errTooMany
}

// Labels implements ingest.Decoder.
func (d *decoder) Labels(row **rows.Row, ls *ingest.Labels) error {
	ls.AddMetricName(d.metric)
	*ls = append(*ls, (*row).Labels...)
	return nil
}

// Write implements ingest.Decoder.
func (d *decoder) Write(entry **rows.Row) {
	row := *entry
	if err := d.writer.Add(0, row.Time, row.Value); err != nil {
		d.explain(row, func() string { return d.writer.Explain(err) })
	}
}

func (d *decoder) explain(row *rows.Row, cause func() string) {
	if len(d.reasons) < maxReasons {
		d.reasons = append(d.reasons, fmt.Sprintf("line %d: %s", row.Line, cause()))
	}
}

func (d *decoder) commit() (ingest.Result, error) {
	result, err := d.writer.Commit()
	// The Writer has a reason for each of the same rows, and then any from the commit.
	copy(result.Reasons, d.reasons)
	return result, err
}
