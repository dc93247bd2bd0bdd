package opentsdb

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/jsonscan"
)

// Limits on the list that ?details asks for.
const (
	maxDetails     = 1000
	maxEchoedBytes = 4 << 10
)

var (
	errNoPoints   = fmt.Errorf("%w: the body must be a data point or a non-empty array of them", ingest.ErrMalformed)
	errNotAPoint  = errors.New("a data point must be an object")
	errMetricType = errors.New("the metric must be a valid string")
	errTagsType   = errors.New("tags must be an object of valid strings or numbers")
)

// jsonPoint is a data point.
type jsonPoint struct {
	index               int
	whole, metric, tags []byte // JSON text
	sample
}

// pointError is an item of the list that ?details asks for.
type pointError struct {
	Index     int             `json:"index"`
	Datapoint json.RawMessage `json:"datapoint"`
	Error     string          `json:"error"`
}

// pointDecoder writes the body of /api/put to a Writer.
type pointDecoder struct {
	in       *ingest.Ingester
	writer   *ingest.Writer
	queue    *ingest.Queue[jsonPoint]
	spelling []byte
	details  []pointError // nil unless they are wanted
}

func newPointDecoder(in *ingest.Ingester) *pointDecoder {
	d := &pointDecoder{in: in, writer: in.NewWriter(ingest.PutJSON)}
	d.queue = ingest.NewQueue(d.writer, d)
	return d
}

// decode writes a body. After an error the batch must be dropped.
func (d *pointDecoder) decode(body []byte) error {
	s := jsonscan.Scanner{Text: body}
	points := 0
	switch s.Peek() {
	case '{':
		d.queuePoint(&s, 0)
		points++
	case '[':
		for ok := s.Enter(']'); ok; ok = s.More(']') {
			d.queuePoint(&s, points)
			points++
		}
	}
	d.queue.Flush()
	if points == 0 {
		return errNoPoints
	}
	if s.Peek(); s.At < len(body) {
		s.Fail("the end of the body")
	}
	if s.Err != nil {
		return fmt.Errorf("%w: %w", ingest.ErrMalformed, s.Err)
	}
	return nil
}

func (d *pointDecoder) queuePoint(s *jsonscan.Scanner, index int) {
	p := jsonPoint{index: index}
	// Text that is no scalar is no number either, so its error is not needed.
	var timestamp, number []byte
	if s.Peek() != '{' {
		p.whole = s.Value()
	} else {
		start := s.At
		for ok := s.Enter('}'); ok; ok = s.More('}') {
			key, _ := jsonscan.Scalar(s.Key())
			switch value := s.Value(); string(key) {
			case "metric":
				p.metric = value
			case "timestamp":
				timestamp, _ = jsonscan.Scalar(value)
			case "value":
				number, _ = jsonscan.Scalar(value)
			case "tags":
				p.tags = value
			}
		}
		p.whole = s.Text[start:s.At]
	}
	if s.Err == nil {
		p.sample = parseSample(d.in, timestamp, number)
		// No JSON value holds a colon outside quotes or brackets.
		d.spelling = append(append(append(d.spelling[:0], p.metric...), ':'), p.tags...)
		d.queue.Push(p.alias(d.writer, d.spelling), p)
	}
}

// Labels implements ingest.Decoder.
func (d *pointDecoder) Labels(p *jsonPoint, ls *ingest.Labels) error {
	if p.whole[0] != '{' {
		return errNotAPoint
	}
	return cmp.Or(p.addLabels(ls), p.err)
}

func (p *jsonPoint) addLabels(ls *ingest.Labels) error {
	metric, ok := jsonscan.Scalar(p.metric)
	if !ok {
		return errMetricType
	}
	ls.AddMetricName(metric)
	if len(p.tags) == 0 || string(p.tags) == "null" {
		return nil
	}
	if p.tags[0] != '{' {
		return errTagsType
	}
	s := jsonscan.Scanner{Text: p.tags}
	for ok := s.Enter('}'); ok; ok = s.More('}') {
		name, nameOK := jsonscan.Scalar(s.Key())
		value, valueOK := jsonscan.Scalar(s.Value())
		if !nameOK || !valueOK {
			return errTagsType
		}
		ls.Add(name, value)
	}
	return nil
}

// Write implements ingest.Decoder.
func (d *pointDecoder) Write(p *jsonPoint) {
	err := d.writer.Add(0, p.t, p.v)
	if err == nil || d.details == nil || len(d.details) == maxDetails {
		return
	}
	echo := json.RawMessage("{}")
	if len(p.whole) <= maxEchoedBytes && !d.writer.Confidential() && json.Valid(p.whole) {
		echo = p.whole
	}
	d.details = append(d.details, pointError{Index: p.index, Datapoint: echo, Error: d.writer.Explain(err)})
}
