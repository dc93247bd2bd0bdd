package load

import (
	"bufio"
	"context"
	"io"
	"maps"
	"net/http"
	"strconv"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// Upload sends a recording to url in one request, as a file in Prometheus's text format.
func Upload(ctx context.Context, url string, recording series.Set) error {
	file, feed := io.Pipe()
	defer func() { _ = file.Close() }()
	go func() {
		out := bufio.NewWriterSize(feed, 256<<10)
		var line []byte
		for _, s := range recording {
			labels := maps.Clone(s.Labels)
			delete(labels, series.NameLabel)
			head := s.Labels[series.NameLabel] + labels.String() + " "
			for i, t := range s.Times {
				line = strconv.AppendFloat(append(line[:0], head...), s.Values[i], 'g', -1, 64)
				line = append(strconv.AppendInt(append(line, ' '), t, 10), '\n')
				_, _ = out.Write(line) // The buffer keeps a failure for Flush.
			}
		}
		feed.CloseWithError(out.Flush())
	}()
	return post(ctx, http.DefaultClient, url, http.Header{"Content-Type": {"text/plain"}}, file)
}
