package demo

import (
	"slices"
	"testing"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

func TestOnlyAnEmptyFolderBecomesADemos(t *testing.T) {
	for name, isEmpty := range map[string]bool{"lost+found": true, markFile + ".tmp": true, "manifest": false, markFile: false} {
		folder := vfs.NewMem()
		check(t, vfs.WriteFile(folder, name, []byte("someone's own")))
		check(t, Avoid(folder))
		claimed, avoided := Claim(folder) == nil, Avoid(folder) != nil
		if claimed != isEmpty || avoided != isEmpty {
			t.Errorf("with %s: claimed is %v, and avoided %v", name, claimed, avoided)
		}
		if names, _ := folder.List(); !isEmpty && !slices.Equal(names, []string{name}) {
			t.Errorf("with %s: a refusal left %v", name, names)
		}
	}
}
