package promql

import (
	"fmt"
	"math"
	"time"

	"github.com/prometheus/prometheus/promql/parser"
)

// Prometheus's parser and engine have no guard against these, and would hang or run out of memory.
const (
	maxNesting = 256
	// A chain such as a + b + c nests as deeply as it is long.
	maxOperators = 2000
	// A year at one minute is about half a million.
	maxSteps = 2_000_000
	// The engine counts in nanoseconds.
	maxTime = math.MaxInt64 / int64(time.Millisecond)
)

// A guardedParser refuses what is too deep before it parses.
type guardedParser struct{ parser.Parser }

func (p guardedParser) ParseExpr(query string) (parser.Expr, error) {
	if err := checkNesting(query); err != nil {
		return nil, err
	}
	return p.Parser.ParseExpr(query)
}

func checkNesting(query string) error {
	if len(query) <= maxNesting {
		return nil
	}
	lexer := parser.Lex(query)
	depth, operators, inBraces := 0, 0, false
	var item parser.Item
	for lexer.NextItem(&item); item.Typ != parser.EOF && item.Typ != parser.ERROR; lexer.NextItem(&item) {
		switch {
		case item.Typ == parser.LEFT_BRACE || item.Typ == parser.RIGHT_BRACE:
			inBraces = item.Typ == parser.LEFT_BRACE
		case item.Typ == parser.LEFT_PAREN:
			depth++
		case item.Typ == parser.RIGHT_PAREN:
			depth--
		case item.Typ == parser.COLON || item.Typ.IsOperator() && !inBraces:
			operators++
		}
		if depth > maxNesting {
			return fmt.Errorf("the query is nested more than %d levels deep", maxNesting)
		}
		if operators > maxOperators {
			return fmt.Errorf("the query has more than %d operators, which is nested too deep", maxOperators)
		}
	}
	return nil
}

func checkTimes(r Request) error {
	switch {
	case min(r.Start, r.End) < -maxTime || max(r.Start, r.End, r.Step) > maxTime:
		return badQuery("a query's times must lie between the years 1678 and 2262")
	case r.Step < 0 || r.End < r.Start:
		return badQuery("a query's step must be positive, and its end not before its start")
	case (r.End-r.Start)/max(r.Step, 1) >= maxSteps:
		return badQuery("the query has more than %d steps", maxSteps)
	}
	return nil
}

func checkSubqueries(node parser.Node, g grid) error {
	if subquery, ok := node.(*parser.SubqueryExpr); ok {
		if subquery.Step != 0 && subquery.Step < time.Millisecond {
			return badQuery("a subquery's step must be a millisecond at least")
		}
		if g = g.under(subquery); g.n > maxSteps {
			return badQuery("a subquery has %d steps, and the limit is %d: use a longer step or a shorter range", g.n, maxSteps)
		}
	}
	for child := range parser.ChildrenIter(node) {
		if err := checkSubqueries(child, g); err != nil {
			return err
		}
	}
	return nil
}

// reserve counts bytes against the query's memory, and that of all queries.
func (p *planner) reserve(bytes int) error {
	if err := p.count(bytes); err != nil {
		return err
	}
	return p.snapshot.Memory.Take(bytes)
}

func (p *planner) count(bytes int) error {
	if p.memory.Add(int64(bytes)) > p.engine.opts.MaxMemory {
		return outOfMemory(p.engine.opts.MaxMemory)
	}
	return nil
}

func outOfMemory(limit int64) error {
	return fmt.Errorf("the query needs more than its limit of %d bytes of memory: select fewer series or use a longer step", limit)
}
