package events

import (
	"errors"
	"time"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/events/rows"
)

var (
	dateOrders   = map[string]rows.DateOrder{"": 0, "dmy": rows.DayFirst, "mdy": rows.MonthFirst}
	decimalMarks = map[string]rows.DecimalMark{"": 0, "point": rows.DecimalPoint, "comma": rows.DecimalComma}
)

// Fields say, in the user's words, where a row has its time and value and how they are spelled. All are optional.
type Fields struct{ Time, Value, Dates, Decimal string }

func (f Fields) options(in *ingest.Ingester, now time.Time) (opts rows.Options, err error) {
	dates, knownDates := dateOrders[f.Dates]
	mark, knownMark := decimalMarks[f.Decimal]
	switch {
	case !knownDates:
		err = errors.New("dates must be dmy or mdy")
	case !knownMark:
		err = errors.New("decimal must be point or comma")
	}
	return rows.Options{TimeField: f.Time, ValueField: f.Value, Dates: dates, Decimal: mark, Now: now, Mention: in.Mention}, err
}
