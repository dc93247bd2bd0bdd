package export

import (
	"fmt"

	"github.com/rollcall-tsdb/rollcall/internal/progress"
)

// A tally measures an export in series of each part.
type tally struct {
	progress.Bar
	unit    string
	written int // samples or rows

	date                 string
	done, partEnd, total int
}

func (p *tally) beginPart(date string, series int) {
	p.date, p.done, p.partEnd = date, p.partEnd, p.partEnd+series
}

func (p *tally) endSeries() { p.done = min(p.done+1, p.partEnd) }

func (p *tally) wrote(n int) {
	p.written += n
	p.Show(int64(p.done), int64(p.total), fmt.Sprintf("%s  %d %s", p.date, p.written, p.unit))
}
