package rows

import (
	"bytes"
	"errors"
	"time"
)

// DateOrder says what 01/02/2024 means. The zero value leaves that open.
type DateOrder int

// The orders of a date that ends with its year.
const (
	DayFirst DateOrder = iota + 1
	MonthFirst
)

var (
	errAmbiguousDate = errors.New("is ambiguous: the day or the month may come first; set dates=dmy or dates=mdy, or write it as 2024-02-01")
	errZoneName      = errors.New("has a time zone's name, which is ambiguous; write Z or an offset such as +01:00")
	errNoSuchTime    = errors.New("has a month, day, hour, minute or second that does not exist")
)

// date is a day in the calendar, not yet checked.
type date struct{ year, month, day int64 }

// parseDate reads a date, then perhaps a time of day and a zone. Without a zone it is UTC.
func parseDate(text []byte, order DateOrder) (int64, error) {
	c := cursor(text)
	d, dateErr := c.date(order)
	if errors.Is(dateErr, errTime) {
		return 0, dateErr
	}
	var clock, offset int64
	var err error
	if len(c) > 0 {
		if clock, err = c.clock(); err == nil {
			offset, err = c.zone()
		}
	}
	switch {
	case err != nil:
		return 0, err
	case dateErr != nil:
		return 0, dateErr
	}
	midnight := time.Date(int(d.year), time.Month(d.month), int(d.day), 0, 0, 0, 0, time.UTC)
	if d.month < 1 || d.month > 12 || int64(midnight.Day()) != d.day {
		return 0, errNoSuchTime
	}
	return midnight.UnixMilli() + clock - offset, nil
}

func (c *cursor) date(order DateOrder) (date, error) {
	start := *c
	first, firstDigits := c.number()
	if firstDigits == len("20060102") {
		return date{first / 10000, first / 100 % 100, first % 100}, nil
	}
	mark := c.take("-/.")
	second, secondDigits := c.number()
	if secondDigits == 0 {
		*c = start
		return c.dateWithMonthName()
	}
	sameMark := mark != 0 && c.take("-/.") == mark
	third, thirdDigits := c.number()
	switch {
	case !sameMark || firstDigits == 0 || secondDigits > 2:
		return date{}, errTime
	case firstDigits == 4 && (thirdDigits == 1 || thirdDigits == 2):
		return date{first, second, third}, nil
	case firstDigits > 2 || (thirdDigits != 2 && thirdDigits != 4):
		return date{}, errTime
	}
	year := fullYear(third, thirdDigits)
	if order == 0 && thirdDigits == 4 {
		// Those who write dates with points put the day first.
		if first > 12 || first == second || mark == '.' {
			order = DayFirst
		} else if second > 12 {
			order = MonthFirst
		}
	}
	switch order {
	case DayFirst:
		return date{year, second, first}, nil
	case MonthFirst:
		return date{year, first, second}, nil
	}
	return date{}, errAmbiguousDate
}

// fullYear reads a year of two digits as one from 1970 to 2069.
func fullYear(year int64, digits int) int64 {
	if digits == 2 {
		return 1970 + (year+30)%100
	}
	return year
}

// dateWithMonthName reads "1 Feb 2024", "February 1st, 2024" and the like, in English.
func (c *cursor) dateWithMonthName() (date, error) {
	skipMarks := func() {
		for c.take(" ,-/.") != 0 {
			continue
		}
	}
	if rest := *c; indexOfName(rest.word(), 7, func(i int) string { return time.Weekday(i).String() }) >= 0 {
		*c = rest
		skipMarks()
	}
	month := c.word()
	skipMarks()
	day, dayDigits := c.number()
	c.takeWord("st", "nd", "rd", "th")
	skipMarks()
	if len(month) == 0 {
		month = c.word()
		skipMarks()
	}
	year, yearDigits := c.number()
	index := indexOfName(month, 12, func(i int) string { return time.Month(i + 1).String() })
	// In "Feb 1 15:04:05" the 15 is no year.
	shortYear := yearDigits == 2 && !bytes.HasPrefix(*c, []byte(":"))
	if index < 0 || dayDigits == 0 || dayDigits > 2 || (yearDigits != 4 && !shortYear) {
		return date{}, errTime
	}
	return date{fullYear(year, yearDigits), int64(index + 1), day}, nil
}

// indexOfName finds the one of n names that word spells or abbreviates, or returns -1.
func indexOfName(word []byte, n int, name func(int) string) int {
	for i := 0; i < n && len(word) >= 3; i++ {
		if name := name(i); len(word) <= len(name) && bytes.EqualFold(word, []byte(name[:len(word)])) {
			return i
		}
	}
	return -1
}

// clock reads what joins a time of day to its date, and returns that time in milliseconds.
func (c *cursor) clock() (int64, error) {
	if c.take("Tt_:") == 0 {
		c.take(",")
		c.skipSpace()
		c.takeWord("at")
		c.skipSpace()
	}
	hour, digits := c.number()
	var minute, second, thousandths int64
	switch {
	case digits == len("150405"):
		hour, minute, second, thousandths = hour/10000, hour/100%100, hour%100, c.fraction()
	case digits == 0 || digits > 2 || c.take(":") == 0:
		return 0, errTime
	default:
		if minute, digits = c.number(); digits == 2 && c.take(":") != 0 {
			second, digits = c.number()
			thousandths = c.fraction()
		}
		if digits != 2 {
			return 0, errTime
		}
	}
	c.skipSpace()
	if len(*c) > 1 && hour <= 12 {
		if c.takeWord("am") {
			hour %= 12
		} else if c.takeWord("pm") {
			hour = hour%12 + 12
		}
	}
	if hour > 23 || minute > 59 || second > 60 { // A leap second runs into the next minute.
		return 0, errNoSuchTime
	}
	return ((hour*60+minute)*60+second)*1000 + thousandths, nil
}

// zone reads the rest, and returns by how many milliseconds it is ahead of UTC.
func (c *cursor) zone() (int64, error) {
	if len(*c) == 0 || string(*c) == "Z" {
		return 0, nil
	}
	c.skipSpace()
	c.takeWord("z", "utc", "gmt")
	sign := c.take("+-")
	if sign == 0 {
		if len(*c) == 0 {
			return 0, nil
		} else if len(c.word()) > 2 {
			return 0, errZoneName
		}
		return 0, errTime
	}
	hours, digits := c.number()
	var minutes int64
	if digits == 4 {
		hours, minutes = hours/100, hours%100
	} else if digits > 0 && c.take(":") != 0 {
		minutes, digits = c.number()
	}
	// Go, Java and JavaScript print the zone's name after its offset.
	if c.skipSpace(); c.take("([") != 0 {
		*c = nil
	}
	if c.word(); len(*c) > 0 || digits == 0 || hours > 23 || minutes > 59 {
		return 0, errTime
	}
	if sign == '-' {
		return -(hours*60 + minutes) * 60_000, nil
	}
	return (hours*60 + minutes) * 60_000, nil
}
