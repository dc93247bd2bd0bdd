package exposition

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

var (
	errSeries   = errors.New(`want a series such as name{label="value"}`)
	errExemplar = errors.New(`what follows a # must be an exemplar, such as {trace_id="abc"} 0.5 1700000000`)
)

func isSpace(c byte) bool { return c == ' ' || c == '\t' }

func skipSpace(text []byte) []byte {
	for len(text) > 0 && isSpace(text[0]) {
		text = text[1:]
	}
	return text
}

// cutWord returns the first word of text, and what follows it.
func cutWord(text []byte) (word, rest []byte) {
	text = skipSpace(text)
	for i, c := range text {
		if isSpace(c) {
			return text[:i], text[i:]
		}
	}
	return text, nil
}

// cutSeries splits a line after its series, if the line is valid.
func cutSeries(line []byte) (series, rest []byte) {
	if bytes.IndexByte(line, '#') < 0 {
		if end := bytes.LastIndexByte(line, '}') + 1; end > 0 {
			return line[:end], line[end:]
		}
		return cutWord(line)
	}
	// The last brace may be an exemplar's.
	quoted := false
	for i := 0; i < len(line) && (quoted || line[i] != '#'); i++ {
		switch c := line[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == '}' && !quoted:
			return line[:i+1], line[i+1:]
		}
	}
	return cutWord(line)
}

// A seriesParser has Prometheus's parser read one series at a time.
type seriesParser struct{ piece, texts []byte }

// parse adds the labels of a series, in a family of some kind, to ls. They are valid until the next call.
// With a placeholder, the text is only a set of labels.
func (p *seriesParser) parse(kind model.MetricType, placeholder string, text []byte, ls *ingest.Labels) error {
	p.piece = p.piece[:0]
	if kind != "" {
		p.piece = append(append(append(p.piece, "# TYPE m "...), kind...), '\n')
	}
	p.piece = append(append(append(p.piece, placeholder...), text...), " 0\n"...)
	parser := textparse.NewPromParser(p.piece, nil, false)
	entry, err := parser.Next()
	if entry == textparse.EntryType {
		entry, err = parser.Next()
	}
	if err != nil {
		// The rest of the message quotes the line, which may hold folded values.
		cause, _, _ := strings.Cut(err.Error(), `"`)
		return fmt.Errorf("%w: %s", errSeries, strings.TrimSuffix(strings.TrimRight(cause, ": "), ", got"))
	}
	if series, _, _ := parser.Series(); entry != textparse.EntrySeries || len(series) != len(placeholder)+len(text) {
		return errSeries
	}
	var parsed labels.Labels
	parser.Labels(&parsed)
	p.texts = p.texts[:0]
	parsed.Range(func(l labels.Label) {
		if placeholder == "" || l.Name != model.MetricNameLabel {
			ls.Add(p.keep(l.Name), p.keep(l.Value))
		}
	})
	return nil
}

func (p *seriesParser) keep(text string) []byte {
	p.texts = append(p.texts, text...)
	return p.texts[len(p.texts)-len(text):]
}
