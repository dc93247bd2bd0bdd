package importer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/dial"
	"github.com/rollcall-tsdb/rollcall/internal/pause"
)

// A copier copies one Prometheus.
type copier struct {
	*importer
	source    *source
	selectors []selector
	span      downsample.Span
	// key is the same in every run with this source and these selectors. It begins the names of their receipts.
	key   string
	rules []string // the selectors of the server's rules

	total     *rollcallv1.ImportedFile
	firstData int64 // where the bar starts
}

func (im *importer) copyPrometheus(ctx context.Context) error {
	c, err := im.newCopier()
	if err != nil {
		return err
	}
	todo, err := c.remaining(ctx)
	if err != nil {
		return dial.Explain(err)
	}
	if c.awaitScrapes(ctx); c.Replace {
		err = c.replace(ctx)
	} else {
		err = c.resume(ctx, todo)
	}
	if err != nil {
		return err
	}
	return c.compare(ctx)
}

func (im *importer) newCopier() (*copier, error) {
	// What is yet to happen must not be recorded as copied.
	c := &copier{importer: im, span: downsample.Closed(max(im.first, 0), min(im.end-1, time.Now().UnixMilli())), firstData: downsample.Forever}
	texts := im.Args
	if len(texts) == 0 {
		texts = []string{`{__name__!=""}`}
	}
	for _, text := range texts {
		matchers, err := parser.NewParser(parser.Options{}).ParseMetricSelector(text)
		if err != nil {
			return nil, fmt.Errorf("with --from the arguments are selectors, and %q is none: %w", text, err)
		}
		if im.Replace && slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return m.Name != model.MetricNameLabel }) {
			return nil, fmt.Errorf("--replace takes the place of whole metrics, so the series that %s leaves out would be lost; select by name only", text)
		}
		c.selectors = append(c.selectors, matchers)
	}
	var err error
	if c.source, err = newSource(im.From, im.FromToken); err != nil {
		return nil, err
	}
	// A selector may hold a value that a rule folds, and the user's name may choose a tenant.
	digest := sha256.Sum256(fmt.Append(nil, c.selectors, c.source.base.User.Username(), c.source.base.RawQuery))
	c.key = fmt.Sprintf("%s #%x", c.source, digest[:3])
	c.total = &rollcallv1.ImportedFile{Name: c.source.String()}
	return c, nil
}

// receiptName says that all of a span has been copied.
func (c *copier) receiptName(done downsample.Span) string {
	return fmt.Sprintf("%s after %s through %s", c.key, client.FormatTime(done.Lo), client.FormatTime(done.Hi))
}

func (c *copier) spanOfReceipt(name string) downsample.Span {
	times, isOurs := strings.CutPrefix(name, c.key+" after ")
	after, through, _ := strings.Cut(times, " through ")
	lo, loErr := time.Parse(time.RFC3339, after)
	hi, hiErr := time.Parse(time.RFC3339, through)
	if !isOurs || loErr != nil || hiErr != nil {
		return downsample.Span{}
	}
	return downsample.Span{Lo: lo.UnixMilli(), Hi: hi.UnixMilli()}
}

// remaining returns what no earlier run has copied.
func (c *copier) remaining(ctx context.Context) ([]downsample.Span, error) {
	list, err := c.service.ListImports(ctx, &rollcallv1.ListImportsRequest{})
	todo := []downsample.Span{c.span}
	if c.rules = list.GetRules(); !c.Restart {
		for _, receipt := range list.GetImports() {
			todo = c.spanOfReceipt(receipt.Name).CutFrom(todo)
		}
	}
	return todo, err
}

// awaitScrapes waits for the scrapes that began before the end of the copy, since their samples bear the time of that beginning.
func (c *copier) awaitScrapes(ctx context.Context) {
	// What makes this fail is told by the copy, or by the comparison if only queries fail.
	if seconds, _ := c.sourceNumber(ctx, "max(max_over_time(scrape_duration_seconds[10m]))", c.span.Hi); seconds > 0 {
		longest := time.Duration(min(2*seconds+1, 120) * float64(time.Second))
		pause.For(ctx, time.Until(time.UnixMilli(c.span.Hi).Add(longest)))
	}
}

// resume makes an import of each window.
func (c *copier) resume(ctx context.Context, todo []downsample.Span) error {
	if len(todo) == 0 {
		c.say("An earlier run has copied all of this period.")
		return nil
	}
	if todo[0].Lo > c.span.Lo {
		c.say("Going on after %s, which an earlier run reached.", client.FormatTime(todo[0].Lo))
	}
	for _, span := range todo {
		err := c.eachWindow(ctx, span, c.Window.Milliseconds(), func(window downsample.Span) error {
			_, err := c.importWindows(ctx, window.Hi, func(u upload) error { return c.sendWindow(ctx, u, window) })
			return err
		})
		if err != nil && c.total.Samples > 0 {
			return fmt.Errorf("%w\nthe same command goes on where this one stopped", dial.Explain(err))
		} else if err != nil {
			return dial.Explain(err)
		}
	}
	c.reportFile(c.total)
	return nil
}

// replace makes one import of all windows, so that queries see the old or the new, and counters run on across windows.
func (c *copier) replace(ctx context.Context) error {
	receipt, err := c.importWindows(ctx, c.span.Hi, func(u upload) error {
		return c.eachWindow(ctx, c.span, c.Window.Milliseconds(), func(window downsample.Span) error { return c.sendWindow(ctx, u, window) })
	})
	if err != nil {
		return dial.Explain(err)
	}
	c.reportFile(c.total)
	c.reportReplaced(receipt)
	return nil
}

// importWindows makes one import, after which all is copied through a time.
func (c *copier) importWindows(ctx context.Context, through int64, send func(upload) error) (*rollcallv1.ImportReceipt, error) {
	options := c.options(c.receiptName(downsample.Span{Lo: c.span.Lo, Hi: through}))
	options.Format, options.Source = "remote-write", c.key
	// If only the answer was lost, the server knows the content again.
	response, err := retry(ctx, c, func() (*rollcallv1.ImportResponse, error) { return c.upload(ctx, options, send) })
	for _, f := range response.GetFiles() {
		c.total.Samples += f.Samples
		c.total.Duplicates += f.Duplicates
		c.total.Standby += f.Standby
		c.total.Outdated += f.Outdated
	}
	return response.GetReceipt(), err
}

func (c *copier) sendWindow(ctx context.Context, u upload, window downsample.Span) error {
	if err := u.beginFile(fmt.Sprintf("%s after %s", c.source, client.FormatTime(window.Lo))); err != nil {
		return err
	}
	requests := requestWriter{out: u, span: window}
	for series, err := range c.source.read(ctx, c.selectors, window) {
		if c.showProgress("copying", window.Lo); err == nil {
			err = requests.addSeries(series)
		}
		if err != nil {
			return err
		}
	}
	return requests.flush()
}

func (c *copier) showProgress(doing string, reached int64) {
	reached = max(reached, c.firstData)
	c.bar.Show(reached-c.firstData, c.span.Hi-c.firstData, doing+" "+time.UnixMilli(reached).UTC().Format("2006-01-02 15:04"))
}

// eachWindow passes, in order, the windows of a span in which the source has samples.
// Their edges are multiples of width, so they hold whole hourly rollups.
func (c *copier) eachWindow(ctx context.Context, span downsample.Span, width int64, do func(downsample.Span) error) error {
	for !span.Empty() {
		window, err := firstWindow(span, width, func(part downsample.Span) (bool, error) {
			return retry(ctx, c, func() (bool, error) {
				for _, err := range c.source.read(ctx, c.selectors, part) {
					return err == nil, err
				}
				return false, nil
			})
		})
		if err != nil || window.Empty() {
			return err
		}
		c.firstData, span.Lo = min(c.firstData, window.Lo), window.Hi
		if err := do(window); err != nil {
			return err
		}
	}
	return nil
}

// firstWindow returns the first window that has data, or nothing. It crosses empty years by bisection.
func firstWindow(span downsample.Span, width int64, hasData func(downsample.Span) (bool, error)) (downsample.Span, error) {
	endOf := func(windows int64) int64 { return min(downsample.Floor(span.Lo+1, width)+windows*width, span.Hi) }
	// Data is most often in the very next window, and else may well be in none.
	for _, hi := range []int64{endOf(1), span.Hi} {
		found, err := hasData(downsample.Span{Lo: span.Lo, Hi: hi})
		switch {
		case err != nil || !found && hi == span.Hi:
			return downsample.Span{}, err
		case found && hi == endOf(1):
			return downsample.Span{Lo: span.Lo, Hi: hi}, nil
		case !found:
			span.Lo = hi
		}
	}
	for endOf(1) < span.Hi {
		middle := endOf(max((span.Hi-span.Lo)/width/2, 1))
		found, err := hasData(downsample.Span{Lo: span.Lo, Hi: middle})
		if err != nil {
			return downsample.Span{}, err
		}
		if found {
			span.Hi = middle
		} else {
			span.Lo = middle
		}
	}
	return span, nil
}
