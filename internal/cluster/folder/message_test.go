package folder

import (
	"bytes"
	"testing"
)

func FuzzMessagesReadAsWritten(f *testing.F) {
	f.Add(uint64(1), "", uint64(0), []byte{})
	f.Add(uint64(300), "00000001.log", uint64(1<<40), bytes.Repeat([]byte("samples"), 200))
	f.Add(uint64(1), "", uint64(0), message{1, "a.log", 2, make([]byte, 1000)}.appendTo(nil))
	f.Fuzz(func(t *testing.T, epoch uint64, name string, offset uint64, data []byte) {
		var spare []byte
		if m, err := parseMessage(data, &spare); err == nil && len(m.data) > max(len(data), maxMessageData) {
			t.Fatalf("%d bytes became %d", len(data), len(m.data))
		}
		data = data[:min(len(data), maxMessageData)]
		got, err := parseMessage(message{epoch, name, offset, data}.appendTo(nil), &spare)
		if err != nil || got.epoch != epoch || got.name != name || got.offset != offset || !bytes.Equal(got.data, data) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}
