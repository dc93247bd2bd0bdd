package main

import (
	"bytes"
	"os"
	"testing"
)

func TestCommittedDashboardsAreCurrent(t *testing.T) {
	for _, b := range boards {
		want, err := b.render()
		if err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(b.path()); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is out of date (%v): go run -C grafana/generate .", b.path(), err)
		}
	}
	if files, err := os.ReadDir(folder); err != nil || len(files) != len(boards) {
		t.Errorf("%s has %v (%v), and there are %d dashboards", folder, files, err, len(boards))
	}
}

func TestRowsFillTheGrid(t *testing.T) {
	for _, b := range boards {
		for _, r := range b.rows {
			// After a line that is not full, the SDK puts the next panel over the edge.
			if gridWidth%len(r.panels) != 0 {
				t.Errorf("%s: the row of %q has %d panels", b.name, r.panels[0].title, len(r.panels))
			}
		}
	}
}
