package events

import (
	"cmp"
	"io"
	"time"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

// The size of a batch in an import.
const (
	batchRows  = 16 << 10
	batchBytes = 4 << 20
)

// Load reads events to the end of src, which may be of any length. Rows without a time are put at now.
func Load(l *ingest.Load, src io.Reader, metric string, fields Fields, now time.Time) error {
	opts, err := fields.options(l.Ingester, now)
	d := newDecoder(l.Ingester)
	d.reader.Reset(src, opts)
	for more := true; more && err == nil; {
		more, err = d.decodeSome(metric, batchRows, batchBytes)
		err = cmp.Or(l.Commit(d.writer), err) // Bad rows lie before whatever ended the reading.
	}
	l.CountUntimed(d.reader.Untimed())
	return err
}
