package progress

import (
	"strings"
	"testing"
)

func TestTheBarStaysOnOneLineAndWithinItsEnds(t *testing.T) {
	var out strings.Builder
	bar := Bar{Out: &out}
	bar.Clear()
	for _, at := range [][2]int64{{1, 2}, {3, 2}, {3, 0}} {
		bar.Show(at[0], at[1], "a.csv")
		bar.Clear()
	}
	want := "|[===============               ]  50%  a.csv||[==============================] 100%  a.csv||a.csv|"
	if got := strings.ReplaceAll(out.String(), eraseTheLine, "|"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
