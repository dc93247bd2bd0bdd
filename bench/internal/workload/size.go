package workload

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// hostSize stores what a real Prometheus recorded on a developer's machine.
func hostSize(o Options) (plan, error) { return size(o.DataFile(hostRecording), 2) }

const hostRecording = "docker-host.jsonl.gz"

// evenSize stores an unbroken recording, on which the peers do their best.
func evenSize(o Options) (plan, error) {
	if o.EvenRecording == "" {
		return plan{}, fmt.Errorf("%w: no recording was named", ErrSkipped)
	}
	return size(o.EvenRecording, 1.5)
}

func size(path string, target float64) (plan, error) {
	recording, err := series.ReadFile(path)
	if err != nil {
		return plan{}, err
	}
	samples := recording.Samples()
	return plan{
		title: fmt.Sprintf("**Size**: `%s`, %s series, %s samples",
			filepath.Base(path), report.Number(len(recording)), report.Number(samples)),
		load:    func(ctx context.Context, s *server.Server) error { return load.Replay(ctx, s.URL(), recording) },
		compact: true,
		cpu:     costPer("CPU a sample", "ns", samples, 0),
		disk:    costPer("Disk a sample", "B", samples, target),
		verify: func(ctx context.Context, t *trial) error {
			first, last := recording.Span()
			stored, err := t.server.Export(ctx, first, last)
			if err != nil {
				return err
			}
			t.set(report.Measure{Name: "Samples changed or lost"}, float64(recording.Missing(stored)))
			if t.isRollcall() {
				t.result.check("read-back of "+filepath.Base(path), promapi.DiffSeries(stored, recording, series.SameBits))
			}
			return nil
		},
	}, nil
}
