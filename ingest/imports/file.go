package imports

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/zeebo/xxh3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/archive"
	"github.com/rollcall-tsdb/rollcall/ingest/events"
	"github.com/rollcall-tsdb/rollcall/ingest/exposition"
	"github.com/rollcall-tsdb/rollcall/ingest/opentsdb"
	"github.com/rollcall-tsdb/rollcall/ingest/remotewrite"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

var gzipMagic = []byte{0x1f, 0x8b}

// A File tells what became of one.
type File struct {
	Name   string
	Format Format
	// Repeat is set if its events had been imported before, and were dropped.
	Repeat bool
	ingest.Counts
}

// Add reads a file to its end. After an error the import must be closed.
func (imp *Import) Add(ctx context.Context, name string, src io.Reader) (File, error) {
	if imp.files++; imp.files > maxFiles || len(name) > maxNameBytes {
		return File{}, inputError{fmt.Errorf("an import may have %d files, with names of up to %d bytes", maxFiles, maxNameBytes)}
	}
	sent, content := &watchedReader{ctx: ctx, src: src}, xxh3.New()
	format, err := imp.read(ctx, sent, content)
	switch {
	case sent.err != nil || ctx.Err() != nil: // That explains whatever a reader made of the missing bytes.
		return File{}, cmp.Or(ctx.Err(), sent.err)
	case errors.Is(err, tsdb.ErrUnavailable):
		return File{}, err
	case err != nil:
		return File{}, inputError{errors.New(name + ": " + strings.ReplaceAll(err.Error(), "\n", "\n"+name+": "))}
	}
	file := File{Name: name, Format: format, Counts: imp.load.TakeCounts()}
	file.Repeat, err = imp.staged.EndFile(ctx, imp.digest(content))
	return file, err
}

// read writes the inflated bytes of src to content, and what they say to the stage.
func (imp *Import) read(ctx context.Context, src io.Reader, content io.Writer) (Format, error) {
	if imp.opts.Format == RemoteWrite {
		return RemoteWrite, remotewrite.Load(imp.load, io.TeeReader(src, content))
	}
	inflated, err := inflate(src)
	if err != nil {
		return Detect, err
	}
	// A few bytes of gzip can keep a reader busy for long.
	watched := &watchedReader{ctx: ctx, src: inflated}
	text := bufio.NewReaderSize(transform.NewReader(io.TeeReader(watched, content), unicode.BOMOverride(transform.Nop)), headBytes)
	head, _ := text.Peek(headBytes) // An error stays in watched.
	format, err := imp.opts.resolve(head)
	if err == nil {
		err = imp.readText(ctx, format, text)
	}
	if watched.err != nil {
		return Detect, fmt.Errorf("the gzip is damaged or cut short: %w", watched.err)
	}
	return format, err
}

func (imp *Import) readText(ctx context.Context, format Format, text io.Reader) error {
	switch format {
	case Events:
		return events.Load(imp.load, text, imp.opts.Metric, imp.opts.Fields, imp.began)
	case PutLines:
		return opentsdb.Load(imp.load, text)
	case Export:
		return archive.Read(ctx, imp.load, imp.staged, text)
	case OpenMetrics:
		return exposition.Load(imp.load, text, exposition.OpenMetrics, imp.began)
	case Prometheus:
		return exposition.Load(imp.load, text, exposition.Prometheus, imp.began)
	default:
		return exposition.Load(imp.load, text, exposition.Either, imp.began)
	}
}

func inflate(src io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(src)
	if magic, _ := buffered.Peek(len(gzipMagic)); !bytes.Equal(magic, gzipMagic) {
		return buffered, nil
	}
	inflated, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, fmt.Errorf("the gzip is damaged or cut short: %w", err)
	}
	return inflated, nil
}

// digest is keyed, so that it cannot be used to test a guess at the file's folded values. How dates
// and numbers are spelled is left out: read another way, they are still the same events.
func (imp *Import) digest(content *xxh3.Hasher) string {
	o := &imp.opts
	fields := []string{o.Metric, strings.ToLower(cmp.Or(o.Fields.Time, "timestamp")), strings.ToLower(o.Fields.Value)}
	hi, lo := imp.load.SketchKey().Hash128(fmt.Appendf(nil, "%x %q", content.Sum128().Bytes(), fields))
	return fmt.Sprintf("%016x%016x", hi, lo)
}

// A watchedReader ends with its context, and remembers why it failed.
type watchedReader struct {
	ctx context.Context
	src io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	if r.err = cmp.Or(r.err, r.ctx.Err()); r.err != nil {
		return 0, r.err
	}
	n, err := r.src.Read(p)
	if err != io.EOF { // Only io.EOF itself is a clean end.
		r.err = err
	}
	return n, err
}
