package server

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Compact returns when all data is in the form in which it is kept for good.
func (s *Server) Compact(ctx context.Context) error { return s.driver.compact(ctx, s) }

// Settle makes all data visible and waits for the end of the background work
// that loading caused: two seconds with under 2% of a core in use.
func (s *Server) Settle(ctx context.Context) error {
	const window = 2 * time.Second
	if err := s.driver.flush(ctx, s); err != nil {
		return err
	}
	before := -window
	return s.Await(ctx, "background work", window, func(context.Context) (bool, error) {
		now, err := s.CPU()
		used := now - before
		before = now
		return used < window/50, err
	})
}

// AwaitPutLines returns when the server has counted n put lines, and fails if
// the count stalls short of that.
func (s *Server) AwaitPutLines(ctx context.Context, n int) error {
	seen, progressed := 0.0, time.Now()
	return s.Await(ctx, "put lines", 200*time.Millisecond, func(ctx context.Context) (bool, error) {
		count, err := s.ownMetric(ctx, s.driver.putLinesCounter())
		if count > seen {
			seen, progressed = count, time.Now()
		}
		if time.Since(progressed) > 30*time.Second {
			return false, fmt.Errorf("%s stays at %.0f of %d", s.driver.putLinesCounter(), seen, n)
		}
		return count >= float64(n), err
	})
}

// ownMetric reads a series from /metrics. One that is not there yet is zero.
func (s *Server) ownMetric(ctx context.Context, name string) (float64, error) {
	page, err := s.Call(ctx, http.MethodGet, "/metrics", "")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(page)) {
		if value, found := strings.CutPrefix(line, name+" "); found {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, nil
}
