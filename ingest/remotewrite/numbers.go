package remotewrite

import (
	"fmt"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	fieldNumber = 7 // of rollcall.v1.Series
	numberTag   = fieldNumber<<3 | byte(protowire.VarintType)
	// What a number takes besides its labels, with the room that its list grows into.
	bytesPerNumber = 96
)

// Numbers are the labels that one stream has given numbers to, so that it need not send them again.
type Numbers struct {
	// Held counts the bytes of all streams, which must stay within Limit.
	Held  *atomic.Int64
	Limit int64

	series []numbered
	own    int64
}

// A numbered series keeps its alias, so that its labels need not be touched while it is known.
type numbered struct {
	labels []byte
	alias  tsdb.Alias
	// hashing tells under which rules and format the alias was made.
	hashing uint64
}

// Close forgets the numbers.
func (n *Numbers) Close() {
	n.Held.Add(-n.own)
	n.series, n.own = nil, 0
}

func (n *Numbers) give(number uint64, labels []byte) error {
	growth := int64(len(labels))
	switch next := uint64(len(n.series)) + 1; {
	case number > next:
		return fmt.Errorf("%w: a series is given the number %d, and the next in this stream is %d", ingest.ErrMalformed, number, next)
	case number == next:
		n.series, growth = append(n.series, numbered{}), growth+bytesPerNumber
	}
	growth -= int64(len(n.series[number-1].labels))
	if n.own += growth; n.Held.Add(growth) > n.Limit && growth > 0 {
		return fmt.Errorf("%w: the numbered series of all streams may have %d MiB of labels: use numbers again, or send labels",
			ingest.ErrTooLarge, n.Limit>>20)
	}
	n.series[number-1] = numbered{labels: labels}
	return nil
}

// queueNumbered is queueSeries for a series that may have a number.
func (d *messageDecoder) queueNumbered(series []byte) {
	// Nearly always: short labels or else a number, with samples and nothing else.
	labelsEnd := skipShort(series, 0, labelTag)
	end := skipSamples(series, labelsEnd)
	if end == len(series) {
		d.queue.Push(d.writer.Hash(series[:labelsEnd]), entry{labels: series[:labelsEnd], data: series[labelsEnd:]})
		return
	}
	if labelsEnd == 0 && end < len(series) && series[end] == numberTag {
		if number, size := protowire.ConsumeVarint(series[end+1:]); end+1+size == len(series) && size > 0 && uint32(number) != 0 {
			d.queueByNumber(uint64(uint32(number)), series[:end])
			return
		}
	}

	var number uint64
	d.labels = d.labels[:0]
	f := d.walk("Series", series)
	for field := f.rest; f.next(); field = f.rest {
		switch f.number {
		case fieldLabels:
			d.labels = append(d.labels, field[:len(field)-len(f.rest)]...)
		case fieldNumber:
			number = uint64(uint32(f.varint()))
		}
	}
	switch {
	case d.err != nil:
	case number == 0:
		d.queueSeries(series)
	case len(d.labels) == 0:
		d.queueByNumber(number, series)
	default:
		d.fail(d.numbers.give(number, slices.Clone(d.labels)))
		d.queueSeries(series)
	}
}

func (d *messageDecoder) queueByNumber(number uint64, data []byte) {
	if number > uint64(len(d.numbers.series)) {
		d.fail(fmt.Errorf("%w: no series has been given the number %d in this stream", ingest.ErrMalformed, number))
		return
	}
	s := &d.numbers.series[number-1]
	// Each use may cost as much as sending the labels would have.
	if d.expanded += len(s.labels); d.expanded > maxExpandedBytes {
		d.fail(fmt.Errorf("%w: its numbers stand for more than %d MiB of labels", ingest.ErrTooLarge, maxExpandedBytes>>20))
		return
	}
	if s.hashing != d.hashing {
		s.alias, s.hashing = d.writer.Hash(s.labels), d.hashing
	}
	d.queue.Push(s.alias, entry{labels: s.labels, data: data})
}
