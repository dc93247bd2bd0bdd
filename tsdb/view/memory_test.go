package view

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestClaimsWaitForEachOtherButNeverInACircle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errBusy := errors.New("busy")
		pool := &Pool{Limit: 10 * grant, Busy: errBusy}
		a, b := pool.NewClaim(), pool.NewClaim()
		if err := errors.Join(a.Take(5*grant), b.Take(5*grant), pool.NewClaim().Take(grant)); err != nil {
			t.Fatal(err)
		}
		waited := make(chan error)
		go func() { waited <- a.Take(4 * grant) }()
		synctest.Wait()
		began := time.Now()
		if err := b.Take(4 * grant); !errors.Is(err, errBusy) || time.Since(began) > 0 {
			t.Errorf("the second to wait got %v after %s", err, time.Since(began))
		}
		b.Release()
		if err := <-waited; err != nil {
			t.Errorf("the first to wait got %v", err)
		}
		if err := pool.NewClaim().Take(2 * grant); !errors.Is(err, errBusy) || time.Since(began) < patience {
			t.Errorf("behind a claim that does not end, got %v after %s", err, time.Since(began))
		}
		if err := a.Take(2 * grant); !errors.Is(err, ErrTooLarge) {
			t.Errorf("past the limit, got %v", err)
		}
	})
}
