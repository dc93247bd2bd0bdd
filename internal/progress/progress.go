// Package progress draws a bar on one line of a terminal, for commands that take a while.
package progress

import (
	"fmt"
	"io"
	"strings"
	"time"
)

const (
	barWidth     = 30
	redrawEvery  = 100 * time.Millisecond
	eraseTheLine = "\r\x1b[K"
)

// A Bar is for one goroutine.
type Bar struct {
	// Out is nil to draw nothing.
	Out   io.Writer
	drawn time.Time
}

// Show redraws the bar, unless it was drawn a moment ago. The caption follows it, and
// stands alone if the total is 0, which means unknown.
func (b *Bar) Show(done, total int64, caption string) {
	if b.Out == nil || time.Since(b.drawn) < redrawEvery {
		return
	}
	b.drawn = time.Now()
	if total > 0 {
		percent := int(100 * min(max(done, 0), total) / total)
		caption = fmt.Sprintf("[%-*s] %3d%%  %s", barWidth, strings.Repeat("=", barWidth*percent/100), percent, caption)
	}
	fmt.Fprint(b.Out, eraseTheLine, caption)
}

// Clear erases the bar, so that something else can be printed. It may be shown again.
func (b *Bar) Clear() {
	if !b.drawn.IsZero() {
		fmt.Fprint(b.Out, eraseTheLine)
		b.drawn = time.Time{}
	}
}
