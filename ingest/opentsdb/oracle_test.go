package opentsdb

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/decimal"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/jsonscan"
)

var (
	anyDecimal   = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	plainDecimal = regexp.MustCompile(`^\d+\.?\d*$`)
	putGrammar   = regexp.MustCompile(`^[ \t\r]*put[ \t\r]+("(?:[^"\\]|\\.)*"|[^" \t\r][^ \t\r]*)` +
		`[ \t\r]+([^ \t\r]+)[ \t\r]+([^ \t\r]+)((?:[ \t\r]+[^= \t\r]+=[^= \t\r]+)*)[ \t\r]*$`)
	tagGrammar = regexp.MustCompile(`([^= \t\r]+)=([^= \t\r]+)`)
	escape     = regexp.MustCompile(`\\(.)`)
)

func slowValue(text string) (float64, bool) {
	v, err := strconv.ParseFloat(text, 64)
	return v, err == nil && anyDecimal.MatchString(text)
}

func slowTimestamp(text string) (int64, bool) {
	if v, ok := slowValue(text); ok && strings.ContainsAny(text, "eE") {
		text = strconv.FormatFloat(v, 'f', -1, 64)
	}
	if !plainDecimal.MatchString(text) {
		return 0, false
	}
	exact, ok := new(big.Rat).SetString(text)
	if !ok {
		return 0, false
	}
	if exact.Cmp(big.NewRat(1<<32, 1)) < 0 {
		exact.Mul(exact, big.NewRat(1000, 1))
	}
	t := new(big.Int).Quo(exact.Num(), exact.Denom())
	return t.Int64(), t.Sign() > 0 && t.Cmp(big.NewInt(1e13)) < 0
}

func checkNumber(t *testing.T, text string) {
	v, ok := decimal.Parse([]byte(text))
	if want, wantOK := slowValue(text); ok != wantOK || (ok && math.Float64bits(v) != math.Float64bits(want)) {
		t.Fatalf("value %q: got %v, %v; want %v, %v", text, v, ok, want, wantOK)
	}
	at, ok := parseTimestamp([]byte(text))
	if want, wantOK := slowTimestamp(text); ok != wantOK || (ok && at != want) {
		t.Fatalf("timestamp %q: got %v, %v; want %v, %v", text, at, ok, want, wantOK)
	}
}

func TestNumbersMatchTheSlowParsers(t *testing.T) {
	rng := ingesttest.Rand(t)
	for range 50_000 {
		text := strconv.FormatUint(rng.Uint64()>>rng.IntN(64), 10)
		for range rng.IntN(3) {
			at := rng.IntN(len(text) + 1)
			text = text[:at] + []string{".", ".", ".", "-", "+", "e", "000", "_"}[rng.IntN(8)] + text[at:]
		}
		checkNumber(t, text)
	}
}

func FuzzNumbers(f *testing.F) {
	for _, text := range []string{"", ".", "-", "-0", "4294967295.999", "4294967296", "1.7E9", "9007199254740993", "0x1p2", "nan"} {
		f.Add(text)
	}
	f.Fuzz(checkNumber)
}

// slowLine returns what a line of valid UTF-8 and under 1 KiB should store.
func slowLine(line string) []string {
	parts := putGrammar.FindStringSubmatch(line)
	if parts == nil {
		return nil
	}
	metric := parts[1]
	if metric[0] == '"' {
		metric = escape.ReplaceAllString(metric[1:len(metric)-1], "$1")
	}
	tags := map[string]string{"__name__": metric}
	for _, tag := range tagGrammar.FindAllStringSubmatch(parts[4], -1) {
		if old, ok := tags[tag[1]]; (ok && old != tag[2]) || tag[1] == "__rollcall__" || tag[1] == "__where__" || tag[1] == "__bucket__" {
			return nil
		}
		tags[tag[1]] = tag[2]
	}
	t, timeOK := slowTimestamp(parts[2])
	v, valueOK := slowValue(parts[3])
	if !timeOK || !valueOK || metric == "" || t > ingesttest.Now+24*3600*1000 {
		return nil
	}
	return []string{labels.FromMap(tags).String() + " " + ingesttest.Float(0, t, v)}
}

func FuzzLines(f *testing.F) {
	for _, line := range []string{"put m 1700000000 1.5 a=b c=d", ` put "a \" b"  1.5 -1e3 a=b a=b  ` + "\r", "put m 1 1 a=b c", "version\nput m 1\nexit"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, text string) {
		store := ingesttest.Open(t)
		it := newInterpreter(NewServer(store.Ingester, "", nil))
		for range 2 { // The series is known the second time.
			if err := it.run([]byte(text)); err != nil || !utf8.Valid(it.replies) {
				t.Fatalf("got %v and replies %q", err, it.replies)
			}
			if len(text) < ingest.MaxNameBytes && utf8.ValidString(text) && !strings.Contains(text, "\n") {
				store.Want(slowLine(text)...)
			}
		}
	})
}

// slowPoint returns what a point should store, going by encoding/json, if its
// metric and tags are plainly valid.
func slowPoint(body []byte) (stored string, ok bool) {
	var members map[string]json.RawMessage
	var metric string
	var tags map[string]string
	if json.Unmarshal(body, &members) != nil || json.Unmarshal(members["metric"], &metric) != nil || json.Unmarshal(members["tags"], &tags) != nil {
		return "", false
	}
	t, timeOK := slowTimestamp(string(members["timestamp"]))
	v, valueOK := slowValue(string(members["value"]))
	ls := labels.NewBuilder(labels.FromMap(tags)).Set("__name__", metric).Labels()
	return ls.String() + " " + ingesttest.Float(0, t, v), timeOK && valueOK && utf8.Valid(body)
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(goodPoint))
	f.Add([]byte(`{"metric":"\u006d\"","x":[{},[null]],"timestamp":1.5,"value":-1e3,"tags":{"a\\":"\ud83d\ude00"}}`))
	f.Add([]byte(`[` + goodPoint + `, {"value":NaN}, 1]`))
	f.Fuzz(func(t *testing.T, body []byte) {
		s := jsonscan.Scanner{Text: body}
		if got := s.Value(); json.Valid(body) && !bytes.Equal(got, bytes.TrimSpace(body)) && !strings.Contains(fmt.Sprint(s.Err), "nesting") {
			t.Fatalf("scanned %q: %v", got, s.Err)
		}
		store := ingesttest.Open(t)
		got := post(Handler(store.Ingester), "?details", "", string(body))
		if (got.Code != 200 && got.Code != 400) || !json.Valid(got.Body.Bytes()) {
			t.Fatalf("got %d %q", got.Code, got.Body)
		}
		if want, ok := slowPoint(body); ok && got.Code == 200 {
			store.Want(want)
		}
	})
}
