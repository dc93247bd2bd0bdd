package cluster

import (
	"context"
	"errors"
	"testing"

	"github.com/rollcall-tsdb/rollcall/internal/cluster/peer"
)

func TestOnlyAQueryWhoseOwnerLeftStartsAgain(t *testing.T) {
	readFrom := func(ending error) error {
		s, err := peer.Pipe(t.Context(), func(ctx context.Context, _ peer.Opening) (peer.Answer, error) {
			return peer.Answer{Until: ctx, Serve: func(peer.Stream) error { return ending }}, nil
		}, peer.Opening{})
		if err == nil {
			_, err = (&queryStream{s}).Recv()
		}
		return err
	}
	other := errors.New("too large")
	for name, c := range map[string]struct {
		read  func() error
		want  error
		tries int
	}{
		"the owner leaves every time": {func() error { return readFrom(peer.ErrAway) }, peer.ErrAway, 2},
		"the owner fails":             {func() error { return readFrom(other) }, other, 1},
		"no owner was found":          {func() error { return errNoOwner }, errNoOwner, 1},
	} {
		tries := 0
		err := new(Node).Retry(func() error {
			tries++
			return c.read()
		})
		if !errors.Is(err, c.want) || tries != c.tries {
			t.Errorf("%s: %d tries end with %v, want %d and %v", name, tries, err, c.tries, c.want)
		}
	}
}
