package cluster

import (
	"strings"
	"testing"
)

func TestAPanicInOneShardFailsOnlyItsCall(t *testing.T) {
	err := inParallel([]map[int]bool{{}, nil, {}}, func(i int, item map[int]bool) error {
		item[i] = true
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "nil map") {
		t.Errorf("got %v", err)
	}
}
