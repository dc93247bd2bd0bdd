package ledger

import "sync"

// An overlay lets a ledger see what another remembers, while its own changes stay apart.
type overlay struct {
	base *Ledger
	mu   sync.Locker
	// seen are the values of base on which changes may rest.
	seen map[Key]Value
}

// Overlay has l also know what base knows. The lock guards base.
func (l *Ledger) Overlay(base *Ledger, mu sync.Locker) {
	l.overlay = overlay{base, mu, map[Key]Value{}}
}

// mark reports whether the base has a mark, and how many it has in all.
func (o *overlay) mark(key Key, now uint32) (marked bool, total int) {
	if o.base == nil {
		return false, 0
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.base.marks.live(key, now) != nil, o.base.marks.used
}

func (o *overlay) get(key Key, now uint32) (Value, bool) {
	if v, ok := o.seen[key]; ok || o.base == nil {
		return v, ok
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	s := o.base.values.live(key, now)
	if s == nil {
		return Value{}, false
	}
	o.seen[key] = s.value
	return s.value, true
}

// Adopt adds another ledger's entries to the transaction. For an overlay on l, it returns
// how many l has changed too meanwhile: those have been counted by both. The values of any
// other ledger rest on nothing that l knows, so they only take the place of older ones, going
// by their first word, which is a time.
func (l *Ledger) Adopt(from *Ledger) (conflicts int) {
	isOverlay := from.overlay.base == l
	from.marks.takeChanged(l.now, true, func(s *slot[struct{}]) {
		if key := (Key{s.hi, s.lo}); l.marks.live(key, l.now) == nil {
			l.mark(key, s.stamp)
		} else if isOverlay {
			conflicts++
		}
	})
	from.values.takeChanged(l.now, true, func(s *slot[Value]) {
		key := Key{s.hi, s.lo}
		current, known := l.Get(key)
		if isOverlay && known && current != from.overlay.seen[key] && current != s.value {
			conflicts++
		}
		if isOverlay || known && current[0] < s.value[0] {
			l.set(key, s.value, s.stamp)
		}
	})
	return conflicts
}
