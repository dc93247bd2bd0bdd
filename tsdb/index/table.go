package index

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// KindLabel marks the series that are not plain: events, with the rule that
// folded them, and exemplars. It never shows in a result.
const KindLabel = "__rollcall__"

// ExemplarKind is the kind of a series that holds another's exemplars.
const ExemplarKind = "exemplars"

// AppendPair appends a label to a label set, whose names must ascend.
func AppendPair[T string | []byte](set []byte, name, value T) []byte {
	return codec.AppendBytes(codec.AppendBytes(set, name), value)
}

// CutPair takes the first label off a label set. The strings alias it.
func CutPair(set []byte) (name, value string, rest []byte) {
	r := codec.NewReader(set)
	return alias(r.Bytes()), alias(r.Bytes()), r.Rest()
}

// Labels returns the labels of a set, but for its kind.
func Labels(set []byte, b *labels.ScratchBuilder) labels.Labels {
	b.Reset()
	for len(set) > 0 {
		var name, value string
		if name, value, set = CutPair(set); name != KindLabel {
			b.Add(name, value)
		}
	}
	return b.Labels()
}

func alias(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// keys is an append-only list of byte strings.
type keys struct {
	text []byte
	ends []int
}

func (k *keys) at(id uint32) []byte {
	if id == 0 {
		return k.text[:k.ends[0]]
	}
	return k.text[k.ends[id-1]:k.ends[id]]
}

// An interner numbers distinct byte strings from 0.
type interner struct {
	keys
	// Each slot holds a key's ID plus one, below those bits of its hash that do not choose the slot.
	slots []uint32
}

// The seed keeps senders from choosing labels that share a slot.
var seed = randomSeed()

func (in *interner) mask() uint32 { return uint32(len(in.slots) - 1) }

// slot returns where a key is, or belongs, and the part of its hash that is kept there.
func (in *interner) slot(key []byte) (slot *uint32, tag uint32) {
	hash, mask := uint32(xxh3.HashSeed(key, seed)), in.mask()
	for at, tag := hash&mask, hash&^mask; ; at = (at + 1) & mask {
		if slot = &in.slots[at]; *slot == 0 || *slot&^mask == tag && string(in.at(*slot&mask-1)) == string(key) {
			return slot, tag
		}
	}
}

func (in *interner) find(key []byte) (id uint32, ok bool) {
	if len(in.slots) == 0 {
		return 0, false
	}
	slot, _ := in.slot(key)
	return *slot&in.mask() - 1, *slot != 0
}

func (in *interner) intern(key []byte) uint32 {
	if len(in.ends) >= len(in.slots)*3/4 {
		in.grow()
	}
	slot, tag := in.slot(key)
	if *slot == 0 {
		in.text = append(in.text, key...)
		in.ends = append(in.ends, len(in.text))
		*slot = tag | uint32(len(in.ends))
	}
	return *slot&in.mask() - 1
}

func (in *interner) grow() {
	in.slots = make([]uint32, max(64, 2*len(in.slots)))
	for id := range uint32(len(in.ends)) {
		slot, tag := in.slot(in.at(id))
		*slot = tag | (id + 1)
	}
}

// A Table numbers label sets from 0, and keeps each distinct pair once. It is
// not safe for concurrent use, but its views are. The zero value is empty.
type Table struct {
	pairs  interner
	series interner // the IDs of each series' pairs, as uvarints
	labels int      // of all series together
	key    []byte
}

// Add returns the ID of a label set, which is Len if it is new.
func (t *Table) Add(set []byte) uint32 {
	t.key = t.key[:0]
	before, labels := t.Len(), 0
	for ; len(set) > 0; labels++ {
		_, _, rest := CutPair(set)
		t.key = binary.AppendUvarint(t.key, uint64(t.pairs.intern(set[:len(set)-len(rest)])))
		set = rest
	}
	id := t.series.intern(t.key)
	if t.Len() > before {
		t.labels += labels
	}
	return id
}

// Len returns the number of series.
func (t *Table) Len() int { return len(t.series.ends) }

// View returns the series added so far. Later additions do not disturb it.
func (t *Table) View() View { return View{t.pairs.keys, t.series.keys} }

// A View is a table at one moment.
type View struct{ pairs, series keys }

// Len returns the number of series.
func (v *View) Len() int { return len(v.series.ends) }

// AppendSet appends a series' label set to dst.
func (v *View) AppendSet(dst []byte, id uint32) []byte {
	for pair := range uvarints(v.series.at(id)).all {
		dst = append(dst, v.pairs.at(pair)...)
	}
	return dst
}

// uvarints yields the numbers of a series' key.
type uvarints []byte

func (u uvarints) all(yield func(uint32) bool) {
	var n, shift uint32
	for _, b := range u {
		if n |= uint32(b&0x7f) << shift; b >= 0x80 {
			shift += 7
			continue
		}
		if !yield(n) {
			return
		}
		n, shift = 0, 0
	}
}

// Value returns a label set's value of one label, or "". It aliases the set.
func Value(set []byte, label string) string {
	for len(set) > 0 {
		name, value, rest := CutPair(set)
		if name >= label {
			if name == label {
				return value
			}
			break
		}
		set = rest
	}
	return ""
}

// Kind returns the value of a label set's KindLabel, which aliases the set.
func Kind(set []byte) string { return Value(set, KindLabel) }

// WithKind appends to dst a label set that has no kind, with the given one.
func WithKind(dst, set []byte, kind string) []byte {
	after := set
	for len(after) > 0 {
		name, _, rest := CutPair(after)
		if name > KindLabel {
			break
		}
		after = rest
	}
	dst = slices.Grow(dst, len(set))
	return append(AppendPair(append(dst, set[:len(set)-len(after)]...), KindLabel, kind), after...)
}

// WithoutKind appends to dst a label set less its kind.
func WithoutKind(dst, set []byte) []byte {
	for len(set) > 0 {
		var name, value string
		if name, value, set = CutPair(set); name != KindLabel {
			dst = AppendPair(dst, name, value)
		}
	}
	return dst
}
