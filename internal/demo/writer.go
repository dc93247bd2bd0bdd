package demo

import (
	"bytes"

	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// A series has the samples that are yet to be written.
type series struct {
	labels  ingest.Labels
	samples []sample
}

type sample struct {
	t int64
	v float64
}

// generated returns a series with the demo's mark. Its other labels are given as a name, a value, and so on.
func generated(metric string, pairs ...string) *series {
	s := new(series)
	s.label(model.MetricNameLabel, metric)
	s.label(markName, markValue)
	for i := 0; i < len(pairs); i += 2 {
		s.label(pairs[i], pairs[i+1])
	}
	return s
}

func (s *series) label(name, value string) { s.labels.Add([]byte(name), []byte(value)) }

func (s *series) add(t int64, v float64) { s.samples = append(s.samples, sample{t, v}) }

// A writer is the demo's wire format: an [ingest.Decoder] of series.
type writer struct {
	to       *ingest.Writer
	queue    *ingest.Queue[*series]
	spelling bytes.Buffer
}

func newWriter(in *ingest.Ingester) *writer {
	w := &writer{to: in.NewWriter(ingest.RemoteWrite2)}
	w.queue = ingest.NewQueue(w.to, w)
	return w
}

// add takes the samples out of a series, by the next commit.
func (w *writer) add(s *series) {
	if len(s.samples) == 0 {
		return
	}
	w.spelling.Reset()
	for _, l := range s.labels {
		for _, text := range [...][]byte{l.Name, l.Value} {
			w.spelling.Write(text)
			w.spelling.WriteByte(0xff) // which is in no label
		}
	}
	w.queue.Push(w.to.Hash(w.spelling.Bytes()), s)
}

// addEvent is add for a series that will not be seen again.
func (w *writer) addEvent(s *series) { w.queue.Push(tsdb.Alias{}, s) }

func (w *writer) describe(metric string, kind model.MetricType, help string) {
	w.to.SetMetadata([]byte(metric), kind, []byte(help), nil)
}

func (w *writer) commit() error {
	w.queue.Flush()
	_, err := w.to.CommitUnsynced()
	return err
}

// Labels implements ingest.Decoder.
func (w *writer) Labels(s **series, ls *ingest.Labels) error {
	*ls = append(*ls, (*s).labels...)
	return nil
}

// Write implements ingest.Decoder.
func (w *writer) Write(entry **series) {
	s := *entry
	for _, p := range s.samples {
		_ = w.to.Add(0, p.t, p.v) // a refusal is counted and logged, as any sender's is
	}
	s.samples = s.samples[:0]
}
