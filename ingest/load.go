package ingest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// Exposition is Prometheus's text format and OpenMetrics, whose series follow the rules of remote write.
const Exposition = RemoteWrite2

// A Load writes long inputs to the stage of an import, a batch at a time. Unlike
// a request, it fails as a whole at a bad row. It is for one goroutine.
type Load struct {
	*Ingester
	// Replaces is set, before the first write, if the import replaces.
	Replaces bool

	counts Counts
	source []byte
}

// Counts say what became of the rows of a Load.
type Counts struct {
	Samples, Exemplars int // Samples counts histograms and events too.
	// Of the samples, these added nothing: events that had been counted, copies from a standby
	// replica, and readings of folded counters that were no newer than their input's newest.
	Duplicates, Standby, Outdated int
	// Untimed samples had no time of their own.
	Untimed int
}

// NewLoad returns a Load into stage under the present settings, which a reload does not change.
// Loads with the same source, unless it is empty, are successive periods of one recording.
func (in *Ingester) NewLoad(stage *tsdb.DB, source string) *Load {
	if source == "" {
		source = rand.Text()
	}
	l := &Load{Ingester: New(stage, Options{}), source: []byte(source)}
	p := *in.policy.Load()
	p.load = l
	l.policy.Store(&p)
	return l
}

// RelayTo has the Load write to the stages of shards. Its own must be a front, and it must not have begun.
func (l *Load) RelayTo(shards Shards) { l.shards = shards }

// SketchKey returns the key of the store.
func (in *Ingester) SketchKey() *downsample.Key { return in.db.SketchKey() }

// TakeCounts returns the counts since the last call.
func (l *Load) TakeCounts() Counts {
	counts := l.counts
	l.counts = Counts{}
	return counts
}

// CountUntimed notes samples that are stored at the time of the import.
func (l *Load) CountUntimed(n int) { l.counts.Untimed += n }

// Commit ends w's batch. It fails, with the first few reasons, if any row was refused.
func (l *Load) Commit(w *Writer) error {
	result, err := w.CommitUnsynced()
	if err != nil {
		return err
	}
	if result.Refused > len(result.Reasons) {
		result.Reasons = append(result.Reasons, "and more")
	}
	if result.Refused > 0 {
		return errors.New(strings.Join(result.Reasons, "\n"))
	}
	l.counts.Samples += result.Samples + result.Histograms
	l.counts.Exemplars += result.Exemplars
	l.counts.Duplicates += result.Duplicates
	l.counts.Outdated += result.Outdated
	l.counts.Standby += result.Standby
	return nil
}

// Locate names the line in the reasons for what has been refused since the last call.
func (w *Writer) Locate(line int) {
	if len(w.result.Reasons) > 0 {
		locate(w.result.Reasons, line)
	}
}

func locate(reasons []string, line int) {
	for i := len(reasons) - 1; i >= 0 && !strings.HasPrefix(reasons[i], "line "); i-- {
		reasons[i] = fmt.Sprintf("line %d: %s", line, reasons[i])
	}
}

// RuleSelectors returns the selector of each rule.
func (in *Ingester) RuleSelectors() []string {
	var selectors []string
	for _, r := range in.policy.Load().rules {
		var matchers []string
		for _, m := range r.match {
			matchers = append(matchers, m.String())
		}
		selectors = append(selectors, "{"+strings.Join(matchers, ",")+"}")
	}
	return selectors
}
