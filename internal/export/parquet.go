package export

import (
	"path/filepath"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A row group is held in memory, compressed, until it reaches one of these.
const (
	maxGroupRows  = 1 << 20
	maxGroupBytes = 64 << 20
)

var writerOptions = []parquet.WriterOption{
	parquet.DataPageVersion(1), // which every reader knows
	parquet.Compression(&zstd.Codec{Level: zstd.SpeedFastest}),
	parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.RLEDictionary),
	// The least and greatest of all labels' names, or values, rule no page out, and are slow to find.
	parquet.SkipPageBounds("labels", "key_value", "key"), parquet.SkipPageStatistics("labels", "key_value", "key"),
	parquet.SkipPageBounds("labels", "key_value", "value"), parquet.SkipPageStatistics("labels", "key_value", "value"),
}

// A parquetSink writes a file for each day, and value of a label, that has anything in it.
type parquetSink struct {
	noMetadata
	folder          *staging
	schema          *parquet.Schema
	label, key      string // of the folders within a date; empty for none
	fileName, keyID string

	path                  string
	writer                *parquet.GenericWriter[any] // of either schema
	groupRows, groupBytes int
	values                [numColumns][]parquet.Value
}

func newParquetSink(folder *staging, r Request) *parquetSink {
	s := &parquetSink{folder: folder, schema: parquet.NewSchema("sample", parquet.SchemaOf(parquetSample{})), fileName: "samples.parquet"}
	if r.Rollups != "" {
		s.schema, s.fileName = parquet.NewSchema("rollup", parquet.SchemaOf(parquetRollup{})), "rollups-"+r.Rollups+".parquet"
	}
	if r.PartitionBy != "" {
		var columns []string
		for _, field := range s.schema.Fields() {
			columns = append(columns, field.Name())
		}
		s.label, s.key = r.PartitionBy, hiveKey(r.PartitionBy, columns)
	}
	return s
}

func (s *parquetSink) begin(survey *rollcallv1.ExportSurvey) error {
	s.keyID = survey.KeyId
	return nil
}

func (s *parquetSink) write(p *view.Piece) error {
	if len(p.Rows) > 0 {
		return s.writeRows(p)
	}
	return s.writeSamples(p)
}

// turnTo makes the file of a piece, which begins at t, the one that is written.
func (s *parquetSink) turnTo(p *view.Piece, t int64) error {
	dir := hiveFolder("date", time.UnixMilli(t).UTC().Format(time.DateOnly))
	if s.key != "" {
		dir = filepath.Join(dir, hiveFolder(s.key, p.Labels.Get(s.label)))
	}
	path := filepath.Join(dir, s.fileName)
	if path == s.path {
		return nil
	}
	if err := s.end(); err != nil {
		return err
	}
	return s.beginFile(path)
}

// reserve makes room in a row group.
func (s *parquetSink) reserve(rows, bytes int) (err error) {
	if s.groupRows+rows > maxGroupRows || s.groupBytes+bytes > maxGroupBytes {
		s.groupRows, s.groupBytes, err = 0, 0, s.writer.Flush()
	}
	s.groupRows, s.groupBytes = s.groupRows+rows, s.groupBytes+bytes
	return err
}

func (s *parquetSink) beginFile(path string) error {
	file, err := s.folder.create(path)
	if err != nil {
		return err
	}
	s.writer = parquet.NewGenericWriter[any](file, append([]parquet.WriterOption{s.schema}, writerOptions...)...)
	s.path, s.groupRows, s.groupBytes = path, 0, 0
	return nil
}

func (s *parquetSink) end() error {
	if s.writer == nil {
		return nil
	}
	if err := s.writer.Close(); err != nil {
		return err
	}
	return s.folder.finish()
}
