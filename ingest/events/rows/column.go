package rows

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

// column is the field that holds the time or the value.
type column struct {
	role     string
	name     []byte // empty if there is no such field
	required bool
}

func (c *column) is(name []byte) bool {
	return len(name) == len(c.name) && len(name) > 0 && bytes.EqualFold(name, c.name)
}

func (c *column) in(names [][]byte) bool { return slices.ContainsFunc(names, c.is) }

// take removes the column's field from fields and returns its text, or nil.
// The name as it was asked for wins over one in another letter case.
func (c *column) take(fields *ingest.Labels) ([]byte, error) {
	at, best, tied := 0, 0, false
	for i := range *fields {
		name := (*fields)[i].Name
		if !c.is(name) {
			continue
		}
		rank := 1
		if bytes.Equal(name, c.name) {
			rank = 2
		}
		if rank >= best {
			at, best, tied = i, rank, rank == best
		}
	}
	switch {
	case best == 0 && c.required:
		return nil, fmt.Errorf("the %s field %.64q is missing or empty", c.role, c.name)
	case best == 0:
		return nil, nil
	case tied:
		return nil, fmt.Errorf("the %s field %.64q is repeated", c.role, c.name)
	}
	text := (*fields)[at].Value
	*fields = slices.Delete(*fields, at, at+1)
	return text, nil
}
