package server

import (
	"context"
	"runtime"
	"runtime/metrics"
	"sync"
	"testing"
	"time"
)

func TestHeadroomFollowsTheScannableHeapAndNarrowsAtThePeak(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		live, peak, scannable uint64
		want                  int
	}{
		{0, smallHeap, 0, 250},
		{64 * mib, 90 * mib, 2 * mib, 15},
		{64 * mib, 64 * mib, 1 * mib, 4},
		{400 * mib, 400 * mib, 100 * mib, 50},
		{4000 * mib, 6000 * mib, 10 * mib, 12},
	} {
		if got := gcPercent(c.live, c.peak, c.scannable, 0); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestTheCollectorIsPacedAgainAfterEachCollection(t *testing.T) {
	t.Setenv("GOGC", "")
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { PaceCollector(ctx, 0) })
	defer wg.Wait()
	defer cancel()

	await := func(what string, reached func(percent uint64) bool) {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for range 1000 {
			runtime.GC()
			if metrics.Read(sample); reached(sample[0].Value.Uint64()) {
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
		t.Fatalf("GOGC stays at %d %s", sample[0].Value.Uint64(), what)
	}
	slab := make([]byte, 512<<20)
	await("with a large slab", func(percent uint64) bool { return percent < 25 })
	runtime.KeepAlive(slab)
	await("without it", func(percent uint64) bool { return percent > 25 })
}
