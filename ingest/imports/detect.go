package imports

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/rollcall-tsdb/rollcall/ingest/archive"
)

// A Format is a kind of file.
type Format string

// The formats. Detect leaves it to the content.
const (
	Detect      Format = ""
	Events      Format = "events"
	PutLines    Format = "opentsdb"
	OpenMetrics Format = "openmetrics"
	Prometheus  Format = "prometheus"
	Export      Format = "export"
	// RemoteWrite is never detected. It is how a Prometheus is copied.
	RemoteWrite Format = "remote-write"
	// eitherText is OpenMetrics or Prometheus's text, which only the last line tells apart.
	eitherText Format = "text"
)

// headBytes is how much of a file is looked at to tell its format, and headLines how many of its lines.
const (
	headBytes = 64 << 10
	headLines = 200
)

var (
	errEmpty      = errors.New("the file is empty")
	errThreeWords = errors.New("the lines may be OpenTSDB's (metric, time, value) or Prometheus's (metric, value, time); set format=opentsdb or format=prometheus")
	errNoMetric   = errors.New("if these are events, name their metric, as in --metric pageviews; they do not look like put lines, OpenMetrics, Prometheus's text or an export")
	errExportCSV  = errors.New("this is an export as CSV, which does not keep every label and value as it was: export again as JSON Lines, and import that")
)

// unreadable are the files that people may well try, by their first bytes.
var unreadable = []struct{ magic, advice string }{
	{"PAR1", "this is Parquet, which cannot be imported: export again as JSON Lines, or convert events to CSV"},
	{"PK\x03\x04", "this is a zip archive or a workbook: unpack it, or save the sheet as CSV"},
	{"\xd0\xcf\x11\xe0", "this is a workbook: save the sheet as CSV"},
	{"\x28\xb5\x2f\xfd", "this is compressed with zstd, and only gzip is read: pipe it through zstd -dc"},
	{"\xfd7zXZ\x00", "this is compressed with xz, and only gzip is read: pipe it through xz -dc"},
}

// lookalikes are JSON files of whole series, which would pass for events and be silently wrong.
var lookalikes = []struct {
	start  *regexp.Regexp
	advice string
}{
	{
		regexp.MustCompile(`^(?:\[\s*\{|\{\s*[\r\n])[^{}]*"rollcall"\s*:\s*"export"`),
		"this is an export that has been rewritten as a JSON array or indented, and it must have one object a line: pipe it through jq -c '[.] | flatten[]'",
	},
	{
		regexp.MustCompile(`^\{\s*"metric"\s*:\s*\{.*\}\s*,\s*"(?:values|timestamps)"\s*:\s*\[`),
		"each line is a series with lists of values and timestamps, as VictoriaMetrics exports them: convert it to Prometheus's text, as docs/importing.md shows",
	},
}

const number = `[-+]?(?:[\d.]+(?:[eE][-+]?\d+)?|(?i:nan|inf))`

var (
	putLine      = regexp.MustCompile(`^put\s+(?:".*"|\S+)\s+[\d.]+\s+\S|^(?:put\s+)?[^\s,;{"]+\s+\d\S*\s+\S+\s+[^\s=]+=`)
	metadataLine = regexp.MustCompile(`^#\s+(?:(?:HELP|TYPE)\s+\S|EOF$)`)
	labelledLine = regexp.MustCompile(`^(?:[\w:]+\s*\{\s*(?:\}|(?:\w+|"[^"]*")\s*=.*\})|\{\s*(?:"[^"]*"\s*(?:\}|,.*\})|\w+\s*=.*\}))\s*` + number + `(?:[\s,]|$)`)
	bareLine     = regexp.MustCompile(`^[^\s,;]+\s+(` + number + `)(?:\s+(` + number + `))?$`)
	exportHeader = regexp.MustCompile(`^metric,(?:.*,)?(?:timestamp,value,histogram|start_time,end_time,count,sum,min,max,first,last(?:,.*)?)\r?\n`)
)

// detect tells the format of a text from its head. Events have no sign but that a metric is named for them.
func detect(head []byte, hasMetric bool) (Format, error) {
	switch format, sure := detectLines(head); {
	case archive.Detect(head):
		return Export, nil
	case sure:
		return format, nil
	case hasMetric:
		return Events, nil
	case exportHeader.Match(head):
		return Detect, errExportCSV
	case format == Detect:
		return Detect, errThreeWords
	case format == Events:
		return Detect, errNoMetric
	default:
		return format, nil
	}
}

// detectLines returns the likeliest format, or Detect for a tie. It is sure if no table would have such lines.
func detectLines(head []byte) (format Format, sure bool) {
	var count, others int
	var bare, timeFirst, timeLast bool
	for line := range bytes.FieldsFuncSeq(head, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = bytes.TrimSpace(line)
		// Events can have any text in a cell, but only below their first rows.
		if count++; count > headLines || others > 3 {
			break
		}
		words := bareLine.FindSubmatch(line)
		switch {
		case archive.Detect(line):
			return Export, true
		case metadataLine.Match(line) || labelledLine.Match(line):
			return eitherText, others == 0
		case len(line) == 0 || line[0] == '#':
		case putLine.Match(line):
			return PutLines, others == 0
		case words == nil:
			others++
		case others == 0:
			// One word that is no time rules its place out.
			timeLast = timeLast || !looksLikeTime(words[1]) || words[2] == nil
			timeFirst, bare = timeFirst || words[2] != nil && !looksLikeTime(words[2]), true
		}
	}
	switch {
	case !bare:
		return Events, false
	case timeFirst == timeLast:
		return Detect, false
	case timeFirst:
		return PutLines, false
	}
	return eitherText, false
}

// looksLikeTime reports whether a word may be seconds or milliseconds of our age.
func looksLikeTime(word []byte) bool {
	n, err := strconv.ParseFloat(string(word), 64)
	return err == nil && (n >= 1e8 && n < 1<<32 || n >= 1e11 && n < 1000<<32)
}

// resolve returns the format in which to read a text that begins with head.
func (o *Options) resolve(head []byte) (format Format, err error) {
	for _, u := range unreadable {
		if bytes.HasPrefix(head, []byte(u.magic)) {
			return Detect, errors.New(u.advice)
		}
	}
	isWhole := len(head) < headBytes
	if head = bytes.TrimLeft(head, " \t\r\n"); len(head) == 0 && isWhole {
		return Detect, errEmpty
	}
	for _, l := range lookalikes {
		if o.Format != Events && l.start.Match(head) {
			return Detect, errors.New(l.advice)
		}
	}
	if o.Format != Detect {
		return o.Format, nil
	}
	if format, err = detect(head, o.Metric != ""); err == nil && format != Events && o.Metric != "" {
		return Detect, fmt.Errorf("the file names its own metrics, so it cannot be imported as %.100q: leave the metric out or, if these are events, set format=events", o.Metric)
	}
	if format == eitherText && isWhole && bytes.HasSuffix(bytes.TrimSpace(head), []byte("# EOF")) {
		format = OpenMetrics
	}
	return format, err
}
