// Package query asks a server one PromQL query and prints the answer.
//
// Every kind of result is seen as series of points: a scalar is one point of a series
// with no labels. The table and CSV have a line for each point and a column for
// each label. JSON is the API's own.
package query

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

// A Request is a query and its flags, as they were typed.
type Request struct {
	Expr                   string
	Time, Start, End, Step string
	Format                 string // table, json or csv
}

type answer struct {
	Data struct {
		ResultType model.ValueType `json:"resultType"`
		Result     json.RawMessage `json:"result"`
	}
	Warnings, Infos []string
}

// Run prints the result to stdout, and what is said about it to stderr.
func Run(ctx context.Context, server client.Client, r Request, stdout, stderr io.Writer) error {
	path, form, err := r.encode(time.Now())
	if err != nil {
		return err
	}
	a, err := client.Call[answer](ctx, server, path, "application/x-www-form-urlencoded", []byte(form.Encode()))
	if err != nil {
		return err
	}
	if a.Data.ResultType == model.ValNone {
		return errors.New("the answer has no result: is --url a Rollcall server?")
	}
	out := bufio.NewWriter(stdout)
	if err := a.print(out, r.Format); err != nil {
		return client.Unreadable(path, err)
	}
	err = out.Flush()
	for _, warning := range a.Warnings {
		fmt.Fprintln(stderr, "warning:", safetext.Lines(warning))
	}
	for _, info := range a.Infos {
		fmt.Fprintln(stderr, "info:", safetext.Lines(info))
	}
	return err
}

// print leaves errors of writing in out.
func (a *answer) print(out *bufio.Writer, format string) error {
	if format == "json" {
		text, err := json.Marshal(a.Data)
		fmt.Fprintln(out, safetext.Lines(string(text)))
		return err
	}
	result, err := decode(a.Data.ResultType, a.Data.Result)
	switch {
	case err != nil:
		return err
	case format == "csv":
		a.Warnings = append(a.Warnings, result.writeCSV(out)...)
	case len(result.series) == 0:
		a.Infos = append(a.Infos, "the result is empty")
	default:
		result.writeTable(out, a.Data.ResultType == model.ValMatrix)
	}
	return nil
}

func (r Request) encode(now time.Time) (path string, form url.Values, err error) {
	at, timeErr := client.ParseTime("--time", r.Time, now, 0)
	start, startErr := client.ParseTime("--start", r.Start, now, 0)
	end, endErr := client.ParseTime("--end", r.End, now, now.UnixMilli())
	form = url.Values{"query": {r.Expr}}
	switch err := errors.Join(timeErr, startErr, endErr); {
	case err != nil:
		return "", nil, err
	case r.Start == "" && (r.End != "" || r.Step != ""):
		return "", nil, errors.New("--end and --step are for a range, which needs --start")
	case r.Start == "":
		if r.Time != "" { // otherwise the server's clock says when now is
			form.Set("time", client.FormatTime(at))
		}
		return "/api/v1/query", form, nil
	case r.Time != "":
		return "", nil, errors.New("give --time for an instant or --start for a range, not both")
	case end < start:
		return "", nil, fmt.Errorf("the end, %s, is before the start, %s", client.FormatTime(end), client.FormatTime(start))
	}
	if r.Step == "" {
		r.Step = defaultStep(end - start).String()
	}
	form.Set("start", client.FormatTime(start))
	form.Set("end", client.FormatTime(end))
	form.Set("step", r.Step)
	return "/api/v1/query_range", form, nil
}

// defaultStep is a round step that divides so many milliseconds into about a screenful.
func defaultStep(span int64) model.Duration {
	const (
		maxSteps = 60
		day      = 24 * time.Hour
	)
	least := time.Duration(span/maxSteps) * time.Millisecond
	for _, step := range []time.Duration{time.Second, 5 * time.Second, 15 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 6 * time.Hour} {
		if step >= least {
			return model.Duration(step)
		}
	}
	return model.Duration((least + day - 1).Truncate(day))
}
