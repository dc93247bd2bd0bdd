package promapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// Answer is a decoded response.
type Answer struct {
	// Type is a query's result type, or "list" for a look-up.
	Type   string
	Series series.Set
	// Strings holds label names or values, in the order they came.
	Strings         []string
	Infos, Warnings []string
}

// Empty reports whether the answer would show as "No data".
func (a Answer) Empty() bool { return len(a.Series) == 0 && len(a.Strings) == 0 }

// point is a sample in the form [seconds, "value"].
type point struct {
	millis int64
	value  float64
}

func (p *point) UnmarshalJSON(text []byte) error {
	at, quoted, _ := bytes.Cut(bytes.Trim(text, "[]"), []byte(","))
	secs, err := strconv.ParseFloat(string(bytes.TrimSpace(at)), 64)
	if err != nil {
		return fmt.Errorf("time of point %s: %w", text, err)
	}
	value, err := strconv.Unquote(string(bytes.TrimSpace(quoted)))
	if err != nil {
		return fmt.Errorf("value of point %s is no string: %w", text, err)
	}
	p.millis = int64(math.Round(secs * 1000))
	p.value, err = strconv.ParseFloat(value, 64)
	return err
}

type result struct {
	Metric     series.Labels    `json:"metric"`
	Value      *point           `json:"value"`
	Values     []point          `json:"values"`
	Histogram  *histogramPoint  `json:"histogram"`
	Histograms []histogramPoint `json:"histograms"`
}

// Decode decodes what [Client.Fetch] has copied.
func Decode(body []byte) (Answer, error) {
	var envelope struct {
		Status   string          `json:"status"`
		Data     json.RawMessage `json:"data"`
		Infos    []string        `json:"infos"`
		Warnings []string        `json:"warnings"`
	}
	if err := json.Unmarshal(body, &envelope); err != nil {
		return Answer{}, err
	}
	if envelope.Status != "success" {
		return Answer{}, fmt.Errorf("status %q", envelope.Status)
	}
	answer := Answer{Infos: envelope.Infos, Warnings: envelope.Warnings}
	decodeData := answer.decodeResult
	if bytes.HasPrefix(envelope.Data, []byte("[")) {
		decodeData = answer.decodeList
	}
	err := decodeData(envelope.Data)
	return answer, err
}

func (a *Answer) decodeList(data []byte) error {
	a.Type = "list"
	var sets []series.Labels
	if json.Unmarshal(data, &sets) != nil {
		return json.Unmarshal(data, &a.Strings)
	}
	for _, labels := range sets {
		a.Series = append(a.Series, series.Series{Labels: labels})
	}
	return nil
}

func (a *Answer) decodeResult(data []byte) error {
	var typed struct {
		Type   string          `json:"resultType"`
		Result json.RawMessage `json:"result"`
	}
	err := json.Unmarshal(data, &typed)
	if err != nil {
		return err
	}
	var results []result
	if a.Type = typed.Type; a.Type == "scalar" {
		results = make([]result, 1)
		err = json.Unmarshal(typed.Result, &results[0].Value)
	} else {
		err = json.Unmarshal(typed.Result, &results)
	}
	for _, r := range results {
		s := series.Series{Labels: r.Metric}
		if r.Value != nil {
			s.Append(r.Value.millis, r.Value.value)
		}
		for _, p := range r.Values {
			s.Append(p.millis, p.value)
		}
		if r.Histogram != nil {
			r.Histograms = append(r.Histograms, *r.Histogram)
		}
		a.Series = append(append(a.Series, s), spread(r.Metric, r.Histograms)...)
	}
	return err
}
