package downsample

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

var errorCurve = flag.Bool("error-curve", false, "measure the sketch's error up to 10 million IDs, and print it as Markdown")

// A curvePoint gathers the relative errors of the estimates at one true count.
type curvePoint struct {
	ids, trials         int
	sum, squares, worst float64
}

func (p *curvePoint) add(estimate uint64) {
	e := float64(estimate)/float64(p.ids) - 1
	p.sum, p.squares = p.sum+e, p.squares+e*e
	if math.Abs(e) > math.Abs(p.worst) {
		p.worst = e
	}
}

// standardError is taken around the true count, so that it includes any bias.
func (p *curvePoint) standardError() float64 { return math.Sqrt(p.squares / float64(p.trials)) }

// measureCurve counts the IDs "user-1", "user-2" and so on, under a new key in
// each trial. The points ascend in IDs, and none has more trials than the one before.
func measureCurve(points []curvePoint, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 4))
	var sketch Sketch
	for trial := range points[0].trials {
		var key Key
		binary.LittleEndian.PutUint64(key[:], random.Uint64())
		binary.LittleEndian.PutUint64(key[8:], random.Uint64())
		sketch.Reset()
		prefix, added := append(make([]byte, 0, 32), "user-"...), 0
		for i := 0; i < len(points) && trial < points[i].trials; i++ {
			for added < points[i].ids {
				added++
				sketch.Add(key.Hash(strconv.AppendInt(prefix, int64(added), 10)))
			}
			points[i].add(sketch.Estimate())
		}
	}
}

func TestSketchErrorCurve(t *testing.T) {
	if !*errorCurve {
		t.Skip("takes half a minute; run it with -error-curve")
	}
	const seed = 1
	var points []curvePoint
	for _, ids := range []int{1, 10, 100, 1000, 3000, 7000, 8000, 10_000, 20_000, 40_000, 70_000, 100_000} {
		points = append(points, curvePoint{ids: ids, trials: 1000})
	}
	points = append(points, curvePoint{ids: 300_000, trials: 200}, curvePoint{ids: 1_000_000, trials: 200},
		curvePoint{ids: 3_000_000, trials: 50}, curvePoint{ids: 10_000_000, trials: 50})
	measureCurve(points, seed)

	fmt.Print("| Distinct IDs | Mean error | Standard error | Worst | Trials |\n|---:|---:|---:|---:|---:|\n")
	for _, p := range points {
		fmt.Printf("| %d | %+.3f%% | %.3f%% | %+.2f%% | %d |\n", p.ids, 100*p.sum/float64(p.trials), 100*p.standardError(), 100*p.worst, p.trials)
		if off := math.Round(math.Abs(p.worst) * float64(p.ids)); p.ids <= 7000 && off > max(1, float64(p.ids)/1000) {
			t.Errorf("seed %d: an estimate of %d IDs is off by %v", seed, p.ids, off)
		}
		// A standard error measured in n trials has a relative one of its own, 1/sqrt(2n).
		if limit := 0.0081 * (1 + 3/math.Sqrt(2*float64(p.trials))); p.standardError() > limit {
			t.Errorf("seed %d: the standard error at %d IDs is %.4f, over %.4f", seed, p.ids, p.standardError(), limit)
		}
	}
}
