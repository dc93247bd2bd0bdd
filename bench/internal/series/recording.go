package series

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
)

type line struct {
	Metric     Labels   `json:"metric"`
	Timestamps []int64  `json:"timestamps"`
	Values     []string `json:"values"`
}

func (l line) series() (Series, error) {
	if len(l.Values) != len(l.Timestamps) {
		return Series{}, fmt.Errorf("%d values for %d timestamps", len(l.Values), len(l.Timestamps))
	}
	if !slices.IsSorted(l.Timestamps) {
		return Series{}, errors.New("timestamps do not ascend")
	}
	s := Series{Labels: l.Metric, Times: l.Timestamps, Values: make([]float64, len(l.Values))}
	for i, text := range l.Values {
		var err error
		if s.Values[i], err = strconv.ParseFloat(text, 64); err != nil {
			return Series{}, err
		}
	}
	return s, nil
}

func gunzip(path string) (io.Reader, error) {
	packed, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// ReadFile reads a recording, which must hold at least one sample.
func ReadFile(path string) (Set, error) {
	text, err := gunzip(path)
	if err != nil {
		return nil, err
	}
	var set Set
	for decoder := json.NewDecoder(text); ; {
		s, err := decodeSeries(decoder)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("%s line %d: %w", path, len(set)+1, err)
		}
		set = append(set, s)
	}
	if set.Samples() == 0 {
		return nil, fmt.Errorf("%s holds no samples", path)
	}
	return set, nil
}

func decodeSeries(decoder *json.Decoder) (Series, error) {
	var l line
	if err := decoder.Decode(&l); err != nil {
		return Series{}, err
	}
	return l.series()
}

// WriteFile writes set as a recording.
func WriteFile(path string, set Set) error {
	var packed bytes.Buffer
	text := gzip.NewWriter(&packed)
	encoder := json.NewEncoder(text)
	for _, s := range set {
		l := line{Metric: s.Labels, Timestamps: s.Times, Values: make([]string, len(s.Values))}
		for i, v := range s.Values {
			l.Values[i] = strconv.FormatFloat(v, 'g', -1, 64)
		}
		if err := encoder.Encode(l); err != nil {
			return err
		}
	}
	if err := text.Close(); err != nil {
		return err
	}
	return os.WriteFile(path, packed.Bytes(), 0o644)
}
