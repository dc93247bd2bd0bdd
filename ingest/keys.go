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
	keyImportedReplicas
	keyImportedWitness
)

// key returns the ledger's key for some texts. It is hashed under the store's
// secret, so the ledger gives away no more than a sketch does.
func (w *Writer) key(kind byte, texts ...[]byte) ledger.Key {
	w.scratch = append(w.scratch[:0], kind)
	// History must not sway which replica is followed now, nor take one recording's
	// samples as proof that a counter in another was born at zero.
	if l := w.policy.load; l != nil && kind == keyReplicas {
		w.scratch[0] = keyImportedReplicas
	} else if l != nil && kind == keyWitness {
		w.scratch = codec.AppendBytes(append(w.scratch[:0], keyImportedWitness), l.source)
	}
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
