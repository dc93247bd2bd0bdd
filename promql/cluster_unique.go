package promql

import (
	"cmp"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// For a unique count, each owner loads a group into a uniqueCounter and sends what that then holds:
// a sketch for each piece of the plan, and the sightings. The asked node loads those in place of series.

// A countersRequest is answered by an empty item if the last scan has folded counters.
type countersRequest struct{}

func (*countersRequest) carry(*wire) {}

func (c *cluster) hasFoldedCounters(*scan) (found bool, err error) {
	err = c.askAll(&countersRequest{}, func(*partner, *wire) error {
		found = true
		return nil
	})
	return found, err
}

func (*countersRequest) answer(o *owner) error {
	if o.lastScan() == nil {
		return errMalformed
	}
	if found, err := o.hasFoldedCounters(o.lastScan()); !found {
		return err
	}
	return o.put(func(*wire) {})
}

// A uniquesRequest is answered by each group's labels, and its values for each side.
type uniquesRequest struct {
	sides    []uniqueSide
	label    string
	grouping []string
}

type uniqueSide struct {
	survey
	onlyRisen bool
}

func (r *uniquesRequest) carry(w *wire) {
	list(w, &r.sides, func(side *uniqueSide) {
		side.carry(w)
		w.flag(&side.onlyRisen)
	})
	w.text(&r.label)
	list(w, &r.grouping, w.text)
}

func (c *cluster) uniqueGroups(scans []*scan, label string, grouping []string) (groups []uniqueGroup, err error) {
	r := &uniquesRequest{label: label, grouping: grouping}
	for _, s := range scans {
		r.sides = append(r.sides, uniqueSide{s.survey, s.function == risen})
	}
	numbers := map[string]int{}
	err = c.askAll(r, func(_ *partner, w *wire) error {
		var ls labels.Labels
		w.labels(&ls)
		key, size := string(ls.Bytes(nil)), rowOverhead
		if _, ok := numbers[key]; !ok {
			numbers[key], groups = len(groups), append(groups, uniqueGroup{labels: ls})
		}
		for side := range scans {
			values, told := w.in.Bytes(), &groups[numbers[key]].told[side]
			*told, size = append(*told, values), size+len(values)
		}
		return c.reserve(size)
	})
	return groups, err
}

func (r *uniquesRequest) answer(o *owner) (err error) {
	scans := make([]*scan, len(r.sides))
	for i, side := range r.sides {
		if scans[i], err = o.agree(len(scans)-1-i, side.survey); err != nil {
			return err
		}
		if scans[i].name != uniqueCount {
			return errMalformed
		}
		if side.onlyRisen {
			scans[i].function = risen
		}
	}
	groups, err := o.uniqueGroups(scans, r.label, r.grouping)
	if err != nil {
		return err
	}
	return o.eachLoaded(scans, r.label, groups, func(counters []*uniqueCounter) func(int) error {
		sides := make([]wire, len(counters))
		return func(group int) error {
			for i, c := range counters {
				sides[i].out = sides[i].out[:0]
				c.values().carry(&sides[i])
			}
			return o.put(func(w *wire) {
				w.labels(&groups[group].labels)
				for i := range sides {
					w.bytes(&sides[i].out)
				}
			})
		}
	})
}

// uniqueValues are what a counter holds of a group.
type uniqueValues struct {
	sightings []sighting
	trees     []storedTree
}

// A storedTree has the sketch of each piece, in its stored form, of the plan for one resolution.
type storedTree struct {
	granularity, rolledThrough int64
	pieces                     [][]byte
}

func (v *uniqueValues) carry(w *wire) {
	list(w, &v.sightings, func(s *sighting) {
		w.hash(&s.hash)
		number(w, &s.from)
		number(w, &s.to)
	})
	list(w, &v.trees, func(t *storedTree) {
		number(w, &t.granularity)
		number(w, &t.rolledThrough)
		list(w, &t.pieces, w.bytes)
	})
}

func (c *uniqueCounter) values() *uniqueValues {
	v := &uniqueValues{sightings: c.sightings}
	for ws, tree := range c.trees {
		pieces := make([][]byte, len(tree.levels[0]))
		for i, sketch := range tree.levels[0] {
			if sketch != nil && !sketch.IsEmpty() {
				pieces[i] = sketch.AppendStored(nil)
			}
		}
		v.trees = append(v.trees, storedTree{ws.granularity, ws.rolledThrough, pieces})
	}
	return v
}

// addTold adds what an owner's counter held.
func (c *uniqueCounter) addTold(message []byte) error {
	var v uniqueValues
	w := reading(message)
	v.carry(w)
	isOutside := func(s sighting) bool { return s.from < 0 || s.from >= s.to || int(s.to) > c.grid.n }
	if !w.expect(!slices.ContainsFunc(v.sightings, isOutside)) {
		return w.err()
	}
	c.sightings = append(c.sightings, v.sightings...)
	for _, stored := range v.trees {
		if err := cmp.Or(c.addTree(stored), c.checkLimits()); err != nil {
			return err
		}
	}
	return nil
}

func (c *uniqueCounter) addTree(stored storedTree) error {
	if stored.granularity <= 0 || downsample.Hour%stored.granularity != 0 {
		return errMalformed
	}
	ws, _, err := c.windowsOf(&view.Series{Kind: raw.Kind{Fold: &downsample.Fold{Granularity: stored.granularity}}, RolledThrough: stored.rolledThrough})
	if err != nil {
		return err
	}
	if len(stored.pieces) != len(ws.plan.Pieces) {
		return errMalformed
	}
	if c.trees[ws] == nil {
		c.trees[ws] = newSketchTree(ws, &c.pool)
	}
	for i, sketch := range stored.pieces {
		if len(sketch) > 0 && c.trees[ws].pieceAt(ws.plan.Pieces[i].Hi).MergeStored(sketch) != nil {
			return errMalformed
		}
	}
	return nil
}
