package load

import (
	"bufio"
	"context"
	"net"
	"strconv"
	"strings"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// Line is the text of a series' put lines before the time and after the value.
type Line struct{ head, tail string }

// OpenTSDB allows neither of these in a tag, and ports and buckets have them.
var tagEscaper = strings.NewReplacer(":", "_", "+", "_")

// EncodeLine prepares the put lines of a series.
func EncodeLine(labels series.Labels) Line {
	var tags strings.Builder
	for _, name := range labels.Names() {
		if name != series.NameLabel {
			tags.WriteString(" " + name + "=" + tagEscaper.Replace(labels[name]))
		}
	}
	return Line{head: "put " + labels[series.NameLabel] + " ", tail: tags.String() + "\n"}
}

// LineWriter buffers put lines for one connection.
type LineWriter struct {
	out  *bufio.Writer
	line []byte
}

// Add queues a sample, with its time cut to seconds as collectors send it.
func (w *LineWriter) Add(line Line, millis int64, value float64) {
	w.line = strconv.AppendInt(append(w.line[:0], line.head...), millis/1000, 10)
	w.line = strconv.AppendFloat(append(w.line, ' '), value, 'f', -1, 64)
	w.line = append(w.line, line.tail...)
	_, _ = w.out.Write(w.line) // The buffer keeps a failure for Flush.
}

// PutLines sends the lines that fill adds for each round and shard. The
// protocol has no acknowledgement, so the server may still be reading them
// when it returns.
func PutLines(ctx context.Context, addr string, rounds int, fill func(w *LineWriter, round, shard int)) error {
	var writers [Connections]LineWriter
	for i := range writers {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		hangUp := func() { _ = conn.Close() }
		defer hangUp()
		// A write to a stalled server ends only when its connection does.
		defer context.AfterFunc(ctx, hangUp)()
		writers[i].out = bufio.NewWriterSize(conn, 64<<10)
	}
	return lockstep(ctx, rounds, func(round, shard int) error {
		fill(&writers[shard], round, shard)
		return writers[shard].out.Flush()
	})
}
