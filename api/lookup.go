package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/api/promjson"
)

// A lookup is a search of the index: the union of what some selectors match in a period.
type lookup struct {
	storage.Querier
	selectors  [][]*labels.Matcher
	start, end int64
	limit      int
}

// admitted has a look-up wait its turn and keep to the timeout, as a query does.
func (a *API) admitted(serve func(*call) error) func(*call) error {
	return func(c *call) error {
		ctx, leave, err := a.engine().Admit(c.r.Context())
		if err != nil {
			return err
		}
		defer leave()
		request := c.r
		c.r = request.WithContext(ctx)
		defer func() { c.r = request }()
		return serve(c)
	}
}

// openLookup reads the parameters that look-ups share. The caller closes the result.
func (a *API) openLookup(c *call) (*lookup, error) {
	l := &lookup{selectors: a.selectors(c), limit: c.limit()}
	l.start, l.end = c.bounds()
	if c.err != nil {
		return nil, c.err
	}
	var err error
	l.Querier, err = a.opts.Store.Querier(c.r.Context(), l.start, l.end)
	return l, err
}

// selectors parses match[]. Without it there is one selector, with no matchers.
func (a *API) selectors(c *call) [][]*labels.Matcher {
	return a.parseSelectors(&c.params, c.form["match[]"])
}

func (a *API) parseSelectors(p *params, texts []string) [][]*labels.Matcher {
	if len(texts) == 0 {
		return [][]*labels.Matcher{nil}
	}
	selectors, err := a.engine().ParseSelectors(texts)
	if err != nil {
		p.reject("match[]", err)
	}
	for _, matchers := range selectors {
		if !slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return !m.Matches("") }) {
			p.reject("match[]", errors.New("match[] must contain at least one non-empty matcher"))
		}
	}
	return selectors
}

// fetchLimit is one more than the limit, to tell whether the answer was cut short.
func (l *lookup) fetchLimit() int {
	if l.limit == 0 {
		return 0
	}
	return l.limit + 1
}

func (a *API) series(c *call) error {
	c.require("match[]")
	l, err := a.openLookup(c)
	if err != nil {
		return err
	}
	defer l.Close()

	ctx := c.r.Context()
	hints := &storage.SelectHints{Start: l.start, End: l.end, Func: "series", Limit: l.fetchLimit()}
	sets := make([]storage.SeriesSet, len(l.selectors))
	for i, matchers := range l.selectors {
		if err := ctx.Err(); err != nil {
			return err
		}
		sets[i] = l.Select(ctx, true, hints, matchers...)
	}
	set := storage.NewMergeSeriesSet(sets, 0, storage.ChainedSeriesMerge)
	var found []labels.Labels
	for (l.limit == 0 || len(found) <= l.limit) && set.Next() {
		if err := ctx.Err(); err != nil {
			return err
		}
		found = append(found, set.At().Labels())
	}
	if err := set.Err(); err != nil {
		return err
	}
	c.notes.Merge(set.Warnings())
	found = truncate(&c.notes, found, l.limit)
	c.respond(func(out *promjson.Writer) { promjson.Array(out, found, out.Labels) })
	return nil
}

func (a *API) labelNames(c *call) error {
	return a.listStrings(c, storage.Querier.LabelNames)
}

func (a *API) labelValues(c *call) error {
	name := c.r.PathValue("name")
	if strings.HasPrefix(name, "U__") {
		name = model.UnescapeName(name, model.ValueEncodingEscaping)
	}
	if !model.UTF8Validation.IsValidLabelName(name) {
		return fmt.Errorf("%w label name: %q", errInvalid, name)
	}
	return a.listStrings(c, func(q storage.Querier, ctx context.Context, hints *storage.LabelHints, matchers ...*labels.Matcher) ([]string, annotations.Annotations, error) {
		return q.LabelValues(ctx, name, hints, matchers...)
	})
}

// A lister returns the sorted label names or values of the series that match.
type lister func(storage.Querier, context.Context, *storage.LabelHints, ...*labels.Matcher) ([]string, annotations.Annotations, error)

func (a *API) listStrings(c *call, list lister) error {
	l, err := a.openLookup(c)
	if err != nil {
		return err
	}
	defer l.Close()

	ctx := c.r.Context()
	var union []string
	for _, matchers := range l.selectors {
		if err := ctx.Err(); err != nil {
			return err
		}
		found, notes, err := list(l.Querier, ctx, &storage.LabelHints{Limit: l.fetchLimit()}, matchers...)
		if err != nil {
			return err
		}
		c.notes.Merge(notes)
		if len(union) > 0 {
			found = slices.Concat(union, found)
			slices.Sort(found)
			found = slices.Compact(found)
		}
		union = found
	}
	union = truncate(&c.notes, union, l.limit)
	c.respond(func(out *promjson.Writer) { out.Strings(union) })
	return nil
}

func (a *API) queryExemplars(c *call) error {
	start, end := c.orderedBounds()
	expr, err := a.expression(c)
	if err != nil {
		return err
	}
	selectors := parser.ExtractSelectors(expr)
	if len(selectors) == 0 {
		return constant("[]")(c)
	}
	results, warnings, err := a.opts.Store.Exemplars(c.r.Context(), start, end, selectors...)
	if err != nil {
		return err
	}
	c.notes = warnings
	c.respond(func(out *promjson.Writer) { out.Exemplars(results) })
	return nil
}
