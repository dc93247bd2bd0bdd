package opentsdb

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/jsonscan"
)

var (
	errIncomplete = errors.New("not enough arguments; want put <metric> <timestamp> <value> [<tag>=<value> ...]")
	errQuotes     = errors.New("a quoted metric name must end with a quote and a space")
)

// putLine is the arguments of a put command.
type putLine struct {
	metric, tags []byte
	sample
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\t' || c == '\r') }

func skipSpace(b []byte) []byte {
	for len(b) > 0 && isSpace(b[0]) {
		b = b[1:]
	}
	return b
}

// cutWord splits b, which starts with no space, into its first word and the words after it.
func cutWord(b []byte) (word, rest []byte) {
	for i, c := range b {
		if isSpace(c) {
			return b[:i], skipSpace(b[i+1:])
		}
	}
	return b, nil
}

// parse reads the arguments. It does not look at the tags.
func (p *putLine) parse(in *ingest.Ingester, args []byte) error {
	if len(args) > 0 && args[0] == '"' {
		end := jsonscan.ClosingQuote(args) + 1
		if end == 0 || (end < len(args) && !isSpace(args[end])) {
			return errQuotes
		}
		p.metric, args = args[:end], skipSpace(args[end:])
	} else {
		p.metric, args = cutWord(args)
	}
	timestamp, args := cutWord(args)
	value, tags := cutWord(args)
	if len(value) == 0 {
		return errIncomplete
	}
	p.sample, p.tags = parseSample(in, timestamp, value), tags
	return nil
}

// spell returns the bytes that decide the line's series, in scratch.
func (p *putLine) spell(scratch *[]byte) []byte {
	// The line feed cannot be part of either half.
	*scratch = append(append(append((*scratch)[:0], p.metric...), '\n'), p.tags...)
	return *scratch
}

// labels adds the line's labels to ls. They may point into scratch.
func (p *putLine) labels(scratch *[]byte, ls *ingest.Labels) error {
	metric := p.metric
	if metric[0] == '"' {
		*scratch = appendUnquoted((*scratch)[:0], metric)
		metric = *scratch
	}
	ls.AddMetricName(metric)
	return cmp.Or(p.err, addTags(ls, p.tags))
}

// appendUnquoted undoes collectd's quoting, in which a backslash stands before a literal byte.
func appendUnquoted(dst, quoted []byte) []byte {
	for i := 1; i < len(quoted)-1; i++ {
		if quoted[i] == '\\' {
			i++
		}
		dst = append(dst, quoted[i])
	}
	return dst
}

// addTags adds words of the form name=value to ls. Its error counts tags
// rather than quoting one, which may be the second half of a folded value.
func addTags(ls *ingest.Labels, tags []byte) error {
	for n := 1; len(tags) > 0; n++ {
		var tag []byte
		tag, tags = cutWord(tags)
		i := bytes.IndexByte(tag, '=')
		if i <= 0 || i == len(tag)-1 || bytes.IndexByte(tag[i+1:], '=') >= 0 {
			return fmt.Errorf("tag %d is not name=value, with one = and no spaces", n)
		}
		ls.Add(tag[:i], tag[i+1:])
	}
	return nil
}
