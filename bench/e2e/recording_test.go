package e2e

import (
	"testing"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

func TestRecordingReadsBackExactlyFromHalfOfVictoriaMetricsDisk(t *testing.T) {
	recording := hostRecording(t)
	first, last := recording.Span()
	rollcall := startWith(t, server.Rollcall, recording)
	inEveryState(t, rollcall, func(t *testing.T) {
		stored, err := rollcall.Export(t.Context(), first, last)
		must(t, err)
		must(t, promapi.DiffSeries(stored, recording, series.SameBits))
	})

	peer := startWith(t, server.VictoriaMetrics, recording)
	must(t, peer.Compact(t.Context()))
	theirs, err := peer.DiskBytes(t.Context())
	must(t, err)
	ours, err := rollcall.DiskBytes(t.Context())
	must(t, err)
	samples := float64(recording.Samples())
	t.Logf("bytes a sample: Rollcall %.3f, VictoriaMetrics %.3f", float64(ours)/samples, float64(theirs)/samples)
	if 2*ours > theirs {
		t.Errorf("the data folder holds %d bytes, over half of VictoriaMetrics's %d", ours, theirs)
	}
}
