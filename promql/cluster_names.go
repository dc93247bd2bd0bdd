package promql

import (
	"slices"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/schema"
)

// A namesRequest is answered by hashes: of each name among the last scan's series, or of each series without its name.
type namesRequest struct{ ofSeries bool }

func (r *namesRequest) carry(w *wire) { w.flag(&r.ofSeries) }

// requireDistinct declines if series of the last scan might differ only in their names.
// Such series lie in different shards, so with several names this takes eight bytes for each series.
func (c *cluster) requireDistinct() error {
	names, err := c.askHashes(&namesRequest{})
	if err != nil || len(slices.Compact(names)) <= 1 {
		return err
	}
	series, err := c.askHashes(&namesRequest{ofSeries: true})
	if err == nil && len(slices.Compact(series)) < len(series) {
		return errDeclined
	}
	return err
}

// askHashes returns them in order.
func (c *cluster) askHashes(r request) (hashes []uint64, err error) {
	err = c.askSome(c.holders, r, func(_ *partner, w *wire) error {
		hashes = append(hashes, w.in.Uint64())
		return c.reserve(8)
	})
	slices.Sort(hashes)
	return hashes, err
}

func (r *namesRequest) answer(o *owner) error {
	s := o.lastScan()
	if s == nil {
		return errMalformed
	}
	distinct, hashed := schema.IsMetadataLabel, schema.IsMetadataLabel
	if r.ofSeries {
		distinct, hashed = func(string) bool { return true }, isNotName
	}
	var b labels.ScratchBuilder
	_, firsts := s.selection.Group(distinct)
	for _, first := range firsts {
		hash := labels.StableHash(s.selection.Labels(int(first), hashed, &b))
		if err := o.put(func(w *wire) { w.hash(&hash) }); err != nil {
			return err
		}
	}
	return nil
}
