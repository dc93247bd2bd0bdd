package exposition

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/textparse"
)

// A family is what the comments have said so far of one metric.
type family struct {
	name, help, unit []byte
	kind             model.MetricType
	line             int

	// scope is histogram or summary from such a TYPE until the next, whatever family a series
	// is of, as in Prometheus. The salt stands for it.
	scope model.MetricType
	salt  uint64
}

var metadataLine = regexp.MustCompile(`^#[\s\xa0]+(?:HELP|TYPE|UNIT)[\s\xa0]`)

var salts = map[model.MetricType]uint64{model.MetricTypeHistogram: 1, model.MetricTypeSummary: 2}

func (r *reader) readComment(number int, line []byte) error {
	if !metadataLine.Match(line) {
		return nil
	}
	parser, entry, err := parseMetadata(line)
	if err != nil {
		return fmt.Errorf("bad metadata: %.200s", err.Error())
	}
	switch entry {
	case textparse.EntryHelp:
		name, help := parser.Help()
		r.enterFamily(name, number).help = help
	case textparse.EntryUnit:
		name, unit := parser.Unit()
		r.enterFamily(name, number).unit = unit
	case textparse.EntryType:
		name, kind := parser.Type()
		f := r.enterFamily(name, number)
		if f.kind, f.scope, f.salt = kind, "", salts[kind]; f.salt != 0 {
			f.scope = kind
		}
	default:
		if bytes.Contains(line, []byte("\u00a0")) {
			return errors.New("bad metadata: it has a no-break space where a space belongs")
		}
	}
	return nil
}

// parseMetadata takes a line in either format. OpenMetrics has more types and escapes, and Prometheus looser spacing.
func parseMetadata(line []byte) (textparse.Parser, textparse.Entry, error) {
	piece := slices.Concat(line, []byte("\n"))
	parser := textparse.NewOpenMetricsParser(piece, nil)
	entry, err := parser.Next()
	if err != nil {
		parser = textparse.NewPromParser(piece, nil, false)
		entry, err = parser.Next()
	}
	return parser, entry, err
}

func (r *reader) enterFamily(name []byte, line int) *family {
	if f := &r.family; !bytes.Equal(f.name, name) {
		r.describeFamily()
		*f = family{name: name, line: line, scope: f.scope, salt: f.salt}
	}
	return &r.family
}

func (r *reader) describeFamily() {
	if f := &r.family; f.name != nil {
		r.writer.SetMetadata(f.name, f.kind, f.help, f.unit)
		r.writer.Locate(f.line)
	}
}
