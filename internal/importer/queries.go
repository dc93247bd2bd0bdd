package importer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/internal/client"
)

const queryPath = "/api/v1/query"

// metricNames returns the source's metrics with series that match any selector. Some may have no samples in the period.
func (c *copier) metricNames(ctx context.Context, selectors []string, period downsample.Span) ([]string, error) {
	if len(selectors) == 0 {
		return nil, nil
	}
	parameters := url.Values{"match[]": selectors, "start": {client.FormatTime(period.Lo + 1)}, "end": {client.FormatTime(period.Hi)}}
	names, err := retry(ctx, c, func() (answer[[]string], error) {
		return decodeAnswer[[]string](c.source.ask(ctx, http.MethodGet, "/api/v1/label/__name__/values", parameters))
	})
	return names.Data, err
}

type queryResult struct{ Result model.Vector }

func queryParameters(query string, t int64) url.Values {
	return url.Values{"query": {query}, "time": {client.FormatTime(t)}}
}

func (c *copier) sourceVector(ctx context.Context, query string, t int64) (model.Vector, error) {
	result, err := retry(ctx, c, func() (answer[queryResult], error) {
		return decodeAnswer[queryResult](c.source.ask(ctx, http.MethodPost, queryPath, queryParameters(query, t)))
	})
	return result.Data.Result, err
}

// sourceNumber returns the one value of a query, or 0.
func (c *copier) sourceNumber(ctx context.Context, query string, t int64) (float64, error) {
	vector, err := c.sourceVector(ctx, query, t)
	if len(vector) == 0 {
		return 0, err
	}
	return float64(vector[0].Value), nil
}

type answer[Data any] struct {
	Data  Data
	Infos []string
}

func decodeAnswer[Data any](body io.ReadCloser, err error) (answer[Data], error) {
	var envelope answer[Data]
	if err == nil {
		defer body.Close()
		if err = json.NewDecoder(body).Decode(&envelope); err != nil {
			err = transientError{fmt.Errorf("read an answer: %w", err)}
		}
	}
	return envelope, err
}
