package index_test

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

func TestCacheDoesNotAnswerANegatedWhere(t *testing.T) {
	f, m := randomFixture(rand.New(rand.NewPCG(1, 0))), where("code < 5")
	must(f.Select([]*labels.Matcher{m}))
	if _, err := f.Select([]*labels.Matcher{must(m.Inverse())}); !errors.Is(err, index.ErrBadMatcher) {
		t.Errorf("got %v, want ErrBadMatcher", err)
	}
}
