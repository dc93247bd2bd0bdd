package folder

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

const (
	formPlain = iota
	formS2

	maxMessageData  = 1 << 20
	leastCompressed = 512
)

var errMalformed = errors.New("it is not a part of a log")

// A message is some bytes of a log or, with only an epoch, a marker.
type message struct {
	epoch  uint64
	name   string
	offset uint64
	data   []byte
}

func (m message) appendTo(dst []byte) []byte {
	dst = binary.AppendUvarint(codec.AppendBytes(binary.AppendUvarint(dst, m.epoch), m.name), m.offset)
	if len(m.data) >= leastCompressed {
		start := len(dst) + 1
		dst = slices.Grow(dst, 1+s2.MaxEncodedLen(len(m.data)))
		if packed := s2.Encode(dst[start:cap(dst)], m.data); len(packed) < len(m.data) {
			return append(append(dst, formS2), packed...)
		}
	}
	return append(append(dst, formPlain), m.data...)
}

// parseMessage returns a message whose data lies either in payload or in *spare.
func parseMessage(payload []byte, spare *[]byte) (message, error) {
	r := codec.NewReader(payload)
	m := message{epoch: r.Uvarint(), name: string(r.Bytes()), offset: r.Uvarint()}
	form := r.Byte()
	if m.data = r.Rest(); r.Err() != nil || form > formS2 {
		return m, errMalformed
	}
	if form == formPlain {
		return m, nil
	}
	size, err := s2.DecodedLen(m.data)
	if err != nil || size > maxMessageData {
		return m, errMalformed
	}
	*spare = codec.Resize(*spare, size)
	if m.data, err = s2.Decode(*spare, m.data); err != nil {
		return m, errMalformed
	}
	return m, nil
}
