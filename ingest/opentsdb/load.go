package opentsdb

import (
	"io"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/linescan"
)

// Load reads a file of put lines. The word put is optional, as "tsdb scan --import" leaves
// it out, and lines that begin with # are comments.
func Load(l *ingest.Load, src io.Reader) error {
	f := &fileReader{in: l.Ingester, writer: l.NewWriter(ingest.PutLines)}
	f.queue = ingest.NewRunQueue(f.writer, f)
	return linescan.Each(src, f.read, func() error {
		f.queue.Flush()
		return l.Commit(f.writer)
	})
}

type numberedLine struct {
	putLine
	number int
}

type fileReader struct {
	in      *ingest.Ingester
	writer  *ingest.Writer
	queue   *ingest.RunQueue[numberedLine]
	scratch []byte
}

func (f *fileReader) read(number int, line []byte) {
	if line[0] == '#' {
		return
	}
	if len(line) > 3 && string(line[:3]) == "put" && isSpace(line[3]) {
		line = skipSpace(line[3:])
	}
	p := numberedLine{number: number}
	if err := p.parse(f.in, line); err != nil {
		f.queue.Flush()
		f.writer.RefuseInput(err)
		f.writer.Locate(number)
		return
	}
	f.queue.Push(p.alias(f.writer, p.spell(&f.scratch)), p)
}

// Labels implements ingest.Decoder.
func (f *fileReader) Labels(p *numberedLine, ls *ingest.Labels) error {
	return p.labels(&f.scratch, ls)
}

// Write implements ingest.Decoder.
func (f *fileReader) Write(p *numberedLine) {
	if f.writer.Add(0, p.t, p.v) != nil {
		f.writer.Locate(p.number)
	}
}
