package remotewrite

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

// Load reads requests of version 1.0 to the end of src. Each is uncompressed, and follows its length as a varint.
func Load(l *ingest.Load, src io.Reader) error {
	d, in := newDecoderV1(l.Ingester), bufio.NewReader(src)
	var request bytes.Buffer
	for {
		size, err := binary.ReadUvarint(in)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case size > ingest.MaxPooledBytes:
			return fmt.Errorf("a request is longer than %d MiB", ingest.MaxPooledBytes>>20)
		case err == nil:
			request.Reset()
			_, err = io.CopyN(&request, in, int64(size))
		}
		if err != nil {
			return fmt.Errorf("a request breaks off: %w", err)
		}
		if err := d.decode(request.Bytes()); err != nil {
			return err
		}
		if err := l.Commit(d.writer); err != nil {
			return err
		}
	}
}
