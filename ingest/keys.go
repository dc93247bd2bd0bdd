package ingest

import (
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

// What a key in the ledger stands for.
const (
	keyID = iota
	keyRequest
	keyInput
	keyIdle
	keyReplicas
	keyWitness
)

// key returns the ledger's key for some texts. It is hashed under the store's
// secret, so the ledger gives away no more than a sketch does.
func (w *Writer) key(kind byte, texts ...[]byte) ledger.Key {
	w.scratch = append(w.scratch[:0], kind)
	for _, text := range texts {
		w.scratch = codec.AppendBytes(w.scratch, text)
	}
	return ledger.NewKey(w.event.key.Hash128(w.scratch))
}

func (w *Writer) labelsKey(kind byte, ls Labels) ledger.Key {
	w.texts = w.texts[:0]
	for _, l := range ls {
		w.texts = append(w.texts, l.Name, l.Value)
	}
	return w.key(kind, w.texts...)
}
