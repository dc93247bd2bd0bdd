package ingest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// Reasons are few and short, because Prometheus logs only 1 KiB of a response.
const (
	maxReasons     = 5
	maxQuotedBytes = 64
	maxSeriesBytes = 256
)

// hidden stands in for text that a rule folds or might fold.
const hidden = "<hidden>"

// Result is what became of a batch.
type Result struct {
	Samples, Histograms, Exemplars int // accepted
	// Of those, some had been counted before, and some came from a standby replica.
	Duplicates, Standby int
	// Outdated are readings of folded counters that were no newer than their input's newest.
	Outdated   int
	Refused    int
	OverBudget int      // of those, the samples of new series that found no room
	Reasons    []string // for the first few refusals, one a series at most
}

func (r *Result) add(o Result) {
	r.Samples, r.Histograms, r.Exemplars = r.Samples+o.Samples, r.Histograms+o.Histograms, r.Exemplars+o.Exemplars
	r.Duplicates, r.Outdated, r.Refused = r.Duplicates+o.Duplicates, r.Outdated+o.Outdated, r.Refused+o.Refused
	// The one reason for all that are over budget comes first.
	if o.OverBudget > 0 && len(o.Reasons) > 0 {
		if r.OverBudget == 0 {
			r.Reasons = slices.Insert(r.Reasons, 0, o.Reasons[0])
		}
		r.OverBudget, o.Reasons = r.OverBudget+o.OverBudget, o.Reasons[1:]
	}
	r.Reasons = append(r.Reasons, o.Reasons[:min(len(o.Reasons), max(0, maxReasons-len(r.Reasons)))]...)
}

// Refusals says what was refused, for the body of a 400.
func (r Result) Refusals() string {
	text := fmt.Sprintf("refused %d and stored %d: %s", r.Refused, r.Samples+r.Histograms+r.Exemplars, strings.Join(r.Reasons, "; "))
	if rest := r.Refused - len(r.Reasons); rest > 0 {
		text += fmt.Sprintf("; and %d more", rest)
	}
	return text
}

// Refuse counts a sample of the current series as refused. The cause must
// quote no input, except through [Ingester.Mention].
func (w *Writer) Refuse(cause error) {
	w.result.Refused++
	if errors.Is(cause, tsdb.ErrTooManySeries) {
		// One reason serves them all, and comes first, since it is the first that is logged.
		if w.result.OverBudget++; w.result.OverBudget == 1 {
			w.result.Reasons = slices.Insert(w.result.Reasons, 0, cause.Error())
		}
		return
	}
	if !w.current.named && len(w.result.Reasons) < maxReasons {
		w.current.named = true
		w.result.Reasons = append(w.result.Reasons, w.Explain(cause))
	}
}

// RefuseInput is Refuse for input that belongs to no series.
func (w *Writer) RefuseInput(cause error) {
	w.result.Refused++
	if len(w.result.Reasons) < maxReasons {
		w.result.Reasons = append(w.result.Reasons, cause.Error())
	}
}

// Explain returns one line that gives the cause and names the current series.
func (w *Writer) Explain(cause error) string {
	ls := w.labels
	if w.current.ref != tsdb.NoRef {
		ls = nil
		w.batch.Labels(w.current.ref).Range(func(l labels.Label) {
			if l.Name != tsdb.KindLabel {
				ls.Add([]byte(l.Name), []byte(l.Value))
			}
		})
	}
	if len(ls) == 0 {
		return cause.Error()
	}
	return cause.Error() + ", in " + describe(ls, w.suspects())
}

// Confidential reports whether the current series may hold folded values, in
// which case its entry must not be echoed to the sender.
func (w *Writer) Confidential() bool { return w.current.folded || len(w.suspects()) > 0 }

// suspects returns the rules that the current series was too malformed to be matched against.
func (w *Writer) suspects() rules {
	if w.current.malformed == nil {
		return nil
	}
	return w.policy.rules
}

// Mention quotes text that could not be parsed, for an error message. Such
// text can be anything, a folded value too, so it is hidden if there are rules.
func (in *Ingester) Mention(text []byte) string {
	if len(in.policy.Load().rules) > 0 {
		return hidden
	}
	return quote(text)
}

// describe prints ls as a selector, without the values that the suspects may fold.
func describe(ls Labels, suspects rules) string {
	var parts []string
	length := 0
	for _, l := range ls {
		if length > maxSeriesBytes {
			parts = append(parts, "...")
			break
		}
		value := hidden
		if !suspects.mayFold(ls, l.Name) {
			value = quote(l.Value)
		}
		name := quote(l.Name)
		if bare := name[1 : len(name)-1]; bare == view(l.Name) && bare != "" {
			name = bare
		}
		parts = append(parts, name+"="+value)
		length += len(name) + len(value)
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// quote makes any bytes a short, printable line.
func quote(text []byte) string {
	if len(text) > maxQuotedBytes {
		return strconv.Quote(string(text[:maxQuotedBytes]) + "...")
	}
	return strconv.Quote(string(text))
}
