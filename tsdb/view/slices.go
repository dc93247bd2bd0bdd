package view

import (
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
		sel, err := s.gather(parts, sources, downsample.Always, func(p *part) (ids []uint32, _ error) {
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
