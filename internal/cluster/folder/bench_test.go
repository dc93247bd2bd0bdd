package folder_test

import (
	"errors"
	"testing"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// BenchmarkRead sets a warm cache beside a local disk, over a day's worth of young blocks.
func BenchmarkRead(b *testing.B) {
	db := must(tsdb.Open(must(vfs.Dir(b.TempDir()))(b), tsdb.Options{Manual: true}))(b)
	defer db.Close()
	for where, n := range map[string]*node{"disk": {DB: db, t: b}, "cache": newWorld(b).take()} {
		for range 24 {
			check(b, errors.Join(n.write(0, 20_000), n.seal()))
		}
		for what, pattern := range map[string]string{"one": "00000007-.*", "all": ".*"} {
			b.Run(what+"/"+where, func(b *testing.B) {
				for b.Loop() {
					must(n.read(labels.MustNewMatcher(labels.MatchRegexp, "n", pattern)))(b)
				}
			})
		}
	}
}

// BenchmarkTake replays a log of many small commits.
func BenchmarkTake(b *testing.B) {
	const commits = 20_000
	w := newWorld(b)
	n := w.take()
	for i := range commits {
		check(b, n.write(10*i, 10*i+10))
	}
	for b.Loop() {
		n.kill()
		n = w.take()
	}
	b.ReportMetric(float64(b.N*commits)/b.Elapsed().Seconds(), "commits/s")
}
