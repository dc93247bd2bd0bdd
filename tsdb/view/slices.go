package view

import (
	"slices"
	"sort"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// Fewer series than this from a block would have its pages opened again and again.
const leastSlice = 64

// EachSlice passes every series of a snapshot that has only blocks, those that hold exemplars
// too, in selections of about so many members at most. All series of one come before
// those of the next, in the order that blocks keep them in.
func (s *Snapshot) EachSlice(members int, do func(*Selection) error) error {
	parts, sources, err := s.parts(downsample.Always)
	if err != nil {
		return err
	}
	step, next := max(leastSlice, members/max(1, len(parts))), map[indexKey]int{}
	for {
		// The slice ends before the first series that is a whole step ahead in any block.
		var end, set []byte
		for _, p := range parts {
			if id := next[p.key] + step; id < p.index.Len() {
				if set = p.index.AppendSet(set[:0], uint32(id)); end == nil || index.Compare(set, end) < 0 {
					end, set = set, end
				}
			}
		}
		sel, err := gather(parts, sources, downsample.Always, func(p *part) (ids []uint32, _ error) {
			from := next[p.key]
			n := sort.Search(p.index.Len()-from, func(i int) bool {
				set = p.index.AppendSet(set[:0], uint32(from+i))
				return end != nil && index.Compare(set, end) >= 0
			})
			for id := range n {
				ids = append(ids, uint32(from+id))
			}
			next[p.key] += n
			return ids, nil
		})
		if err == nil {
			err = do(sel)
		}
		if err != nil || end == nil {
			return err
		}
	}
}

// gather makes a selection of the series that find gives. It asks once for the parts that share an index.
func gather(parts []part, sources int, span downsample.Span, find func(*part) ([]uint32, error)) (*Selection, error) {
	byKey := make(map[indexKey]*matches, 2)
	var all []*matches
	for i := range parts {
		p := &parts[i]
		if byKey[p.key] == nil {
			ids, err := find(p)
			if err != nil {
				return nil, err
			}
			if byKey[p.key] = (&matches{index: p.index, ids: ids}); len(ids) > 0 {
				all = append(all, byKey[p.key])
			}
		}
		byKey[p.key].parts++
	}

	sel := &Selection{parts: parts}
	if err := sel.join(all, sources > 1 && len(all) > 1); err != nil {
		return nil, err
	}
	for lo := 0; lo < len(parts); {
		hi := lo + 1
		for hi < len(parts) && parts[hi].key == parts[lo].key {
			hi++
		}
		sel.addMembers(lo, hi, byKey[parts[lo].key], span)
		lo = hi
	}
	sel.Series = slices.DeleteFunc(sel.Series, func(s Series) bool { return s.lo == s.hi })
	return sel, nil
}
