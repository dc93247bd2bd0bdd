package config

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/alecthomas/units"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

const forever = "forever"

func parsePositiveDuration(text string) (time.Duration, error) {
	d, err := model.ParseDuration(text)
	if err != nil || d == 0 {
		return 0, fmt.Errorf("%q is not a positive duration, such as 90s, 12h, 30d or 5y", text)
	}
	return time.Duration(d), nil
}

// parseLifetime refuses 0, which could mean either "always" or "never".
func parseLifetime(text string) (time.Duration, error) {
	if text == forever {
		return 0, nil
	}
	d, err := parsePositiveDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%w, nor %q", err, forever)
	}
	return d, nil
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a positive whole number", text)
	}
	return n, nil
}

func parseSize(text string) (int64, error) {
	size, err := units.ParseBase2Bytes(text)
	if err != nil || size < 1 {
		return 0, fmt.Errorf("%q is not a positive size, such as 512MiB or 2GiB", text)
	}
	return int64(size), nil
}

func parseText(text string) (string, error) {
	if text == "" {
		return "", errors.New("the value is empty")
	}
	return text, nil
}

func parseBool(text string) (bool, error) {
	b, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return b, nil
}

const kindNames = downsample.KindEvent + ", " + downsample.KindCounter + " or " + downsample.KindLatest

func parseKind(text string) (downsample.Kind, error) {
	switch kind := downsample.Kind(text); kind {
	case downsample.KindEvent, downsample.KindCounter, downsample.KindLatest:
		return kind, nil
	}
	return "", fmt.Errorf("unknown kind %q: want %s", text, kindNames)
}

func parseSelector(text string) ([]*labels.Matcher, error) {
	matchers, err := parser.NewParser(parser.Options{}).ParseMetricSelector(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a selector: %w", text, err)
	}
	for _, m := range matchers {
		// Here they would be taken for absent labels, and select the wrong series.
		if m.Name == "__where__" || m.Name == "__bucket__" {
			return nil, fmt.Errorf("%s works only in queries", m.Name)
		}
	}
	return matchers, nil
}
