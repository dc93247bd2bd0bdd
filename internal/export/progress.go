package export

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// A progress is a bar that is redrawn on one line. It measures in series of each part.
type progress struct {
	out     io.Writer // nil to draw nothing
	unit    string
	written int // samples or rows

	date                 string
	done, partEnd, total int
	drawn                time.Time
}

const (
	barWidth     = 30
	redrawEvery  = 100 * time.Millisecond
	eraseTheLine = "\r\x1b[K"
)

func (p *progress) beginPart(date string, series int) {
	p.date, p.done, p.partEnd = date, p.partEnd, p.partEnd+series
	p.draw()
}

func (p *progress) endSeries() { p.done = min(p.done+1, p.partEnd) }

func (p *progress) wrote(n int) {
	p.written += n
	p.draw()
}

func (p *progress) draw() {
	if p.out == nil || time.Since(p.drawn) < redrawEvery {
		return
	}
	p.drawn = time.Now()
	percent := 100 * p.done / max(p.total, 1)
	bar := strings.Repeat("=", barWidth*percent/100)
	fmt.Fprintf(p.out, "%s[%-*s] %3d%%  %s  %d %s", eraseTheLine, barWidth, bar, percent, p.date, p.written, p.unit)
}

func (p *progress) clear() {
	if !p.drawn.IsZero() {
		fmt.Fprint(p.out, eraseTheLine)
	}
}
