package promql

import (
	"slices"

	"github.com/prometheus/prometheus/promql/parser"
)

// combine computes and, or and unless.
func (p *planner) combine(e *parser.BinaryExpr, left, right *table) (*table, error) {
	sifted, sieve := left, right
	if e.Op == parser.LOR {
		sifted, sieve = right, left
	}
	signature := signatureOf(e.VectorMatching)
	partners := make(map[string][]*row, len(sieve.rows))
	for i := range sieve.rows {
		key := string(signature(sieve.rows[i].labels))
		partners[key] = append(partners[key], &sieve.rows[i])
	}
	// Rows with one signature are taken together, since there may be many on both sides.
	candidates := map[string][]*row{}
	for i := range sifted.rows {
		key := string(signature(sifted.rows[i].labels))
		candidates[key] = append(candidates[key], &sifted.rows[i])
	}
	matched := make([]bool, left.grid.n)
	for key, rows := range candidates {
		if err := p.ctx.Err(); err != nil {
			return nil, err
		}
		clear(matched)
		for _, partner := range partners[key] {
			for j, v := range partner.values {
				matched[partner.from+j] = matched[partner.from+j] || !isAbsent(v)
			}
		}
		for _, r := range rows {
			for j := range r.values {
				if matched[r.from+j] != (e.Op == parser.LAND) {
					r.values[j] = absent
				}
			}
		}
	}
	if sifted.dropEmpty(); e.Op != parser.LOR {
		return sifted, nil
	}
	// The order of an instant query's answer shows, and there no labels repeat.
	t := &table{left.grid, slices.Concat(left.rows, right.rows)}
	if t.mayRepeatLabels() {
		return t, p.sortAndJoin(t)
	}
	return t, nil
}
