// Package exposition reads files in Prometheus's text format and in OpenMetrics.
//
// A line is cut into its series, value, time and exemplar. The series is hashed as it is
// spelled, and only one that is not known goes to Prometheus's parser, as do the lines of metadata.
// So labels, with le and quantile, come out as a scrape stores them.
//
// One reader serves both formats, since a stream shows only in its last line which it is. They
// disagree on the unit of time: OpenMetrics counts seconds, and Prometheus milliseconds.
package exposition

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/linescan"
)

// A Dialect is one of the two formats.
type Dialect int

// The dialects. With Either, the size of a time tells its unit.
const (
	Either Dialect = iota
	Prometheus
	OpenMetrics
)

var errNoEnd = errors.New(`the last line is not "# EOF", so the file may have been cut short`)

// A sample is a line that waits in the queue.
type sample struct {
	series, exemplar []byte
	kind             model.MetricType // of the family that it stands in
	line             int
	t                int64
	v                float64
}

type reader struct {
	load    *ingest.Load
	writer  *ingest.Writer
	queue   *ingest.RunQueue[sample]
	clock   clock
	now     int64
	family  family
	series  seriesParser
	scratch ingest.Labels
	ended   bool // the last line was # EOF
}

// Load reads samples to the end of src. Those without a time are put at now.
func Load(l *ingest.Load, src io.Reader, dialect Dialect, now time.Time) error {
	r := &reader{load: l, writer: l.NewWriter(ingest.Exposition), clock: clock{dialect: dialect}, now: now.UnixMilli()}
	r.queue = ingest.NewRunQueue(r.writer, r)
	err := linescan.Each(src, r.read, r.commit)
	if err == nil {
		r.describeFamily()
		err = r.commit()
	}
	if err == nil && dialect == OpenMetrics && !r.ended {
		return errNoEnd
	}
	return cmp.Or(err, r.clock.confirm(r.ended))
}

func (r *reader) commit() error {
	r.queue.Flush()
	return r.load.Commit(r.writer)
}

func (r *reader) read(number int, line []byte) {
	var err error
	if r.ended = string(line) == "# EOF"; line[0] == '#' {
		err = r.readComment(number, line)
	} else {
		err = r.readSample(number, line)
	}
	if err != nil {
		r.queue.Flush()
		r.writer.RefuseInput(err)
		r.writer.Locate(number)
	}
}

func (r *reader) readSample(number int, line []byte) error {
	series, rest := cutSeries(line)
	rest, exemplar, hasExemplar := bytes.Cut(rest, []byte("#"))
	s := sample{series: series, exemplar: skipSpace(exemplar), kind: r.family.scope, line: number}
	if hasExemplar && !bytes.HasPrefix(s.exemplar, []byte("{")) {
		return errExemplar
	}
	var timed bool
	var err error
	if s.v, s.t, timed, err = r.readNumbers(rest, &r.clock); err != nil {
		return err
	}
	if !timed {
		s.t = r.now
		r.load.CountUntimed(1)
	}
	// The same spelling of le or quantile gives another label in another kind of family.
	alias := r.writer.Hash(series)
	alias.Hi += r.family.salt
	r.queue.Push(alias, s)
	return nil
}

// Labels implements ingest.Decoder.
func (r *reader) Labels(s *sample, ls *ingest.Labels) error {
	return r.series.parse(s.kind, "", s.series, ls)
}

// Write implements ingest.Decoder.
func (r *reader) Write(s *sample) {
	if r.writer.Add(0, s.t, s.v) == nil && len(s.exemplar) > 0 {
		if err := r.writeExemplar(s); err != nil {
			r.writer.Refuse(err)
		}
	}
	r.writer.Locate(s.line)
}

func (r *reader) writeExemplar(s *sample) error {
	set, rest := cutSeries(s.exemplar)
	v, t, timed, err := r.readNumbers(rest, &clock{dialect: OpenMetrics})
	r.scratch = r.scratch[:0]
	// Its labels are spelled as those of a series. The parser's memory still holds the sample's.
	if err != nil || new(seriesParser).parse("", "exemplar", set, &r.scratch) != nil {
		return errExemplar
	}
	if !timed {
		t = s.t
	}
	r.writer.AddExemplar(t, v, r.scratch)
	return nil
}
