package main

import (
	"context"
	"fmt"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/alecthomas/units"

	"github.com/rollcall-tsdb/rollcall/internal/server"
)

const (
	leastMemory = 64 << 20
	// A container's limit is the server's own, less what the kernel charges it for. A machine is shared.
	cgroupShare  = 0.9
	machineShare = 0.6
)

type memoryFlags struct {
	Memory string `placeholder:"SIZE" help:"Memory budget, such as 512MiB or 4GiB. The default is 90% of the cgroup's limit or 60% of the machine's memory, whichever is less."`
}

// enforce holds the garbage collector to the budget until ctx ends, and returns the budget in bytes.
func (f memoryFlags) enforce(ctx context.Context) (int64, error) {
	budget, err := f.budget()
	if err == nil {
		go server.PaceCollector(ctx, budget)
	}
	return budget, err
}

func (f memoryFlags) budget() (int64, error) {
	if f.Memory == "" {
		return defaultBudget(memlimit.FromCgroup, memlimit.FromSystem), nil
	}
	size, err := units.ParseBase2Bytes(f.Memory)
	switch {
	case err != nil:
		return 0, fmt.Errorf("--memory: %q is not a size, such as 512MiB or 4GiB", f.Memory)
	case size < leastMemory:
		return 0, fmt.Errorf("--memory: %s is too little: the least is %s", f.Memory, units.Base2Bytes(leastMemory))
	}
	return int64(size), nil
}

// defaultBudget returns 0 where neither limit can be read.
func defaultBudget(cgroup, machine memlimit.Provider) (budget int64) {
	for _, limit := range [...]memlimit.Provider{memlimit.ApplyRatio(cgroup, cgroupShare), memlimit.ApplyRatio(machine, machineShare)} {
		if bytes, err := limit(); err == nil && (budget == 0 || int64(bytes) < budget) {
			budget = int64(bytes)
		}
	}
	return budget
}
