package export

import (
	"path/filepath"

	"github.com/parquet-go/parquet-go"
)

// A row group is held in memory, compressed, until it reaches one of these.
const (
	maxGroupRows  = 1 << 20
	maxGroupBytes = 64 << 20
)

// A parquetSink writes a file for each part that has anything in it.
type parquetSink struct {
	folder   *staging
	schema   *parquet.Schema
	key      string // of the folders within a date; empty for none
	fileName string

	path                  string
	writer                *parquet.GenericWriter[any] // of either schema
	writing               bool
	groupRows, groupBytes int
	values                []parquet.Value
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
		s.key = hiveKey(r.PartitionBy, columns)
	}
	return s
}

func (s *parquetSink) beginPart(p part) {
	dir := hiveFolder("date", p.date())
	if s.key != "" {
		dir = filepath.Join(dir, hiveFolder(s.key, p.value))
	}
	s.path = filepath.Join(dir, s.fileName)
}

// reserve makes room in a row group, in the part's file.
func (s *parquetSink) reserve(rows, bytes int) (err error) {
	switch {
	case !s.writing:
		err = s.beginFile()
	case s.groupRows+rows > maxGroupRows || s.groupBytes+bytes > maxGroupBytes:
		err = s.writer.Flush()
	default:
		rows, bytes = s.groupRows+rows, s.groupBytes+bytes
	}
	s.groupRows, s.groupBytes = rows, bytes
	return err
}

func (s *parquetSink) beginFile() error {
	file, err := s.folder.create(s.path)
	if err != nil {
		return err
	}
	// The first version of pages is the one that every reader knows.
	s.writer = parquet.NewGenericWriter[any](file, s.schema, parquet.Compression(&parquet.Zstd), parquet.DataPageVersion(1),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.RLEDictionary))
	s.writing = true
	return nil
}

func (s *parquetSink) endPart() error {
	if !s.writing {
		return nil
	}
	s.writing = false
	if err := s.writer.Close(); err != nil {
		return err
	}
	return s.folder.finish()
}
