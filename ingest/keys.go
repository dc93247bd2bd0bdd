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
	// keyOfSource comes before an import's source and another kind.
	keyOfSource
)

// key returns the ledger's key for some texts. It is hashed under the store's
// secret, so the ledger gives away no more than a sketch does.
func (w *Writer) key(kind byte, texts ...[]byte) ledger.Key {
	w.scratch = append(w.scratch[:0], kind)
	// An import shares IDs and counters' readings with senders, and nothing else. History must not
	// sway which replica is followed now, nor take one recording's samples as proof that a counter in
	// another was born at zero, nor clash with a sender over the last row that got a sign of life.
	switch l := w.policy.load; {
	case l == nil:
	case kind == keyReplicas && !l.Replaces:
		w.scratch[0] = keyImportedReplicas
	case kind == keyReplicas, kind == keyWitness, kind == keyIdle:
		w.scratch = append(codec.AppendBytes(append(w.scratch[:0], keyOfSource), l.source), kind)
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
