package ledger

// A slot's stamp is when it expires, in seconds and even, plus one if it has
// changed since the last checkpoint.
type slot[V any] struct {
	value V
	hi    uint64
	lo    uint32
	stamp uint32
}

const changed = 1

func (s *slot[V]) isUsed() bool { return s.hi != 0 }

func (s *slot[V]) isLive(now uint32) bool { return s.stamp&^changed > now }

// A table is sharded so that growing never holds writers up, nor doubles its memory.
type table[V any] struct {
	shards [256]shard[V]
	// used counts entries, of which some may have expired.
	used    int
	sweptAt uint32
}

type shard[V any] struct {
	slots []slot[V]
	used  int
}

// position returns where a key is, or belongs.
func (s *shard[V]) position(key Key) int {
	for at := int(uint64(key.lo) * uint64(len(s.slots)) >> 32); ; at++ {
		if at == len(s.slots) {
			at = 0
		}
		if slot := &s.slots[at]; slot.hi == key.hi && slot.lo == key.lo || !slot.isUsed() {
			return at
		}
	}
}

func (s *shard[V]) probe(key Key) *slot[V] { return &s.slots[s.position(key)] }

// find returns a key's slot, or nil.
func (t *table[V]) find(key Key) *slot[V] {
	if s := &t.shards[key.hi>>56]; s.used > 0 {
		if slot := s.probe(key); slot.isUsed() {
			return slot
		}
	}
	return nil
}

// live returns a key's slot unless it has expired, or nil.
func (t *table[V]) live(key Key, now uint32) *slot[V] {
	if s := t.find(key); s != nil && s.isLive(now) {
		return s
	}
	return nil
}

// insert returns a key's slot, which has expired if it is new.
func (t *table[V]) insert(key Key, now uint32) *slot[V] {
	s := &t.shards[key.hi>>56]
	if s.used >= len(s.slots)*4/5 {
		t.rebuild(s, now)
	}
	slot := s.probe(key)
	if !slot.isUsed() {
		slot.hi, slot.lo = key.hi, key.lo
		s.used, t.used = s.used+1, t.used+1
	}
	return slot
}

// remove takes out a key that is there, and puts back the entries that may have probed past it.
func (t *table[V]) remove(key Key) {
	s := &t.shards[key.hi>>56]
	at := s.position(key)
	s.slots[at] = slot[V]{}
	s.used, t.used = s.used-1, t.used-1
	for at = (at + 1) % len(s.slots); s.slots[at].isUsed(); at = (at + 1) % len(s.slots) {
		moved := s.slots[at]
		s.slots[at] = slot[V]{}
		*s.probe(Key{moved.hi, moved.lo}) = moved
	}
}

func (s *shard[V]) live(now uint32) int {
	live := 0
	for i := range s.slots {
		if s.slots[i].isLive(now) {
			live++
		}
	}
	return live
}

// rebuild drops a shard's expired entries, and leaves room for half as many again.
func (t *table[V]) rebuild(s *shard[V], now uint32) {
	live := s.live(now)
	next := shard[V]{make([]slot[V], 8+live*15/8), live}
	for _, slot := range s.slots {
		if slot.isLive(now) {
			*next.probe(Key{slot.hi, slot.lo}) = slot
		}
	}
	t.used += live - s.used
	*s = next
}

// sweep rebuilds the shards in which more than one entry in so many has expired.
func (t *table[V]) sweep(now uint32, oneIn int) {
	t.sweptAt = now
	for i := range t.shards {
		if s := &t.shards[i]; (s.used-s.live(now))*oneIn > s.used {
			t.rebuild(s, now)
		}
	}
}

// hasRoom reports whether there are fewer than limit entries. Finding out that
// some have expired takes a pass over them all, so that is tried once a minute.
func (t *table[V]) hasRoom(limit int, now uint32) bool {
	if t.used >= limit && now-t.sweptAt >= 60 {
		t.sweep(now, 1<<20)
	}
	return t.used < limit
}

// takeChanged passes the live entries that have changed, or all of them, and marks them unchanged.
func (t *table[V]) takeChanged(now uint32, all bool, do func(*slot[V])) {
	for i := range t.shards {
		slots := t.shards[i].slots
		for j := range slots {
			s := &slots[j]
			wanted := all || s.stamp&changed != 0
			if s.stamp &^= changed; wanted && s.isLive(now) {
				do(s)
			}
		}
	}
}
