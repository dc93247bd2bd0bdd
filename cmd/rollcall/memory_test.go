package main

import (
	"strings"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestTheDefaultBudgetIsAShareOfTheLesserLimit(t *testing.T) {
	none := func() (uint64, error) { return 0, memlimit.ErrNoLimit }
	for _, c := range []struct {
		cgroup, machine memlimit.Provider
		want            int64
	}{
		{memlimit.Limit(1000), memlimit.Limit(8000), 900},
		{memlimit.Limit(9000), memlimit.Limit(8000), 4800},
		{none, memlimit.Limit(8000), 4800},
		{none, none, 0},
	} {
		if got := defaultBudget(c.cgroup, c.machine); got != c.want {
			t.Errorf("got %d, want %d", got, c.want)
		}
	}
}

func TestTheMemoryFlagTakesSizes(t *testing.T) {
	for text, want := range map[string]int64{"1GiB": 1 << 30, "1.5GB": 3 << 29, "64MiB": 64 << 20} {
		if got, err := (memoryFlags{text}).budget(); got != want || err != nil {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{"lots": "not a size", "512": "not a size", "1MiB": "the least is 64MiB", "-1GiB": "too little"} {
		if _, err := (memoryFlags{text}).budget(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
