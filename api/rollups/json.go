package rollups

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
)

// WriteJSON writes the document of the rows that q chooses in protobuf's JSON mapping,
// a row at a time. After an error the document is incomplete.
func WriteJSON(ctx context.Context, out io.Writer, from Source, key *downsample.Key, q Query) error {
	w := jsonWriter{out: out}
	w.write(fmt.Sprintf(`{"keyId":%q,"series":[`, key.ID()), nil)
	var endOfSeries string
	truncated, err := each(ctx, from, q, func(series *rollcallv1.RollupSeries, row *rollcallv1.RollupRow, isFirst bool) error {
		before := ",\n"
		if isFirst {
			if endOfSeries != "" {
				w.write(endOfSeries+",", nil)
			}
			w.write("\n", bytes.TrimSuffix(w.spell(series, false), []byte("}")))
			before, endOfSeries = `,"rows":[`+"\n", "]}"
		}
		w.write(before, w.spell(row, true))
		return w.err
	})
	if err != nil {
		return err
	}
	w.write(fmt.Sprintf(`%s],"truncated":%v}`+"\n", endOfSeries, truncated), nil)
	return w.err
}

// A jsonWriter keeps its first error, and writes nothing after it.
type jsonWriter struct {
	out     io.Writer
	err     error
	spelled bytes.Buffer
}

func (w *jsonWriter) write(before string, text []byte) {
	if w.err == nil {
		_, w.err = io.WriteString(w.out, before)
	}
	if w.err == nil {
		_, w.err = w.out.Write(text)
	}
}

// spell returns a message without the spaces that the library adds at random, until the next call.
func (w *jsonWriter) spell(message proto.Message, withZeros bool) []byte {
	text, err := protojson.MarshalOptions{EmitDefaultValues: withZeros}.Marshal(message)
	w.spelled.Reset()
	w.err = cmp.Or(w.err, err, json.Compact(&w.spelled, text))
	return w.spelled.Bytes()
}
