package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	minHeadroom = 10 << 20
	// Garbage that raises the peak of a heap over smallHeap gets less room.
	peakHeadroom = 3 << 20
	smallHeap    = 48 << 20
	// The runtime scales its own least heap size by the percentage too.
	runtimeMinHeap = 4 << 20
	// Of the memory budget, the runtime may have this share of what the program's code leaves.
	// The rest is for mapped files.
	runtimeShare = 0.85
	codeBytes    = 24 << 20
)

// PaceCollector adjusts the garbage collector after each collection until ctx
// ends, and has it work harder near a memory budget other than 0. GOGC takes the
// place of the first, and GOMEMLIMIT of the second.
//
// By default the heap doubles between collections, as if all of it were costly
// to mark. But most of ours is slabs without pointers, which cost nothing, so the
// room for garbage follows the part that has pointers instead. That room is
// free below the heap's peak, and so is narrowed only near it, as while a head is sealed.
func PaceCollector(ctx context.Context, budget int64) {
	if budget > 0 && os.Getenv("GOMEMLIMIT") == "" {
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(int64(runtimeShare * float64(max(budget-codeBytes, budget/2)))))
	}
	if os.Getenv("GOGC") != "" {
		<-ctx.Done()
		return
	}
	defer debug.SetGCPercent(100)
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"},
		{Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"},
	}
	bytes := func(i int) uint64 { return samples[i].Value.Uint64() }
	for peak := uint64(smallHeap); ; {
		collected := nextCollection()
		metrics.Read(samples)
		peak = max(peak, bytes(0))
		debug.SetGCPercent(gcPercent(bytes(0), peak, bytes(1), bytes(2)+bytes(3)))
		select {
		case <-collected:
		case <-ctx.Done():
			return
		}
	}
}

// gcPercent returns the GOGC that gives the headroom we want. The runtime takes
// that percentage of the live heap plus the roots: stacks and globals.
func gcPercent(live, peak, scannable, roots uint64) int {
	headroom := max(2*scannable, min(max(minHeadroom, live/8), peak-live+max(peakHeadroom, live/24)))
	return max(1, int(100*headroom/max(live+roots, runtimeMinHeap)))
}

// nextCollection returns a channel that closes once a piece of fresh garbage has been collected.
func nextCollection() <-chan struct{} {
	collected := make(chan struct{})
	// A pointer, because tiny objects without one share a block and die together.
	runtime.AddCleanup(new(*byte), func(c chan struct{}) { close(c) }, collected)
	return collected
}
