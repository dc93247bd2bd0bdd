// Package load sends samples to a server, by remote write, as JSON or as put
// lines, as cheaply as it can: the sender shares its cores with the server.
// Labels are encoded once a series, and requests are appended byte by byte
// into reused buffers.
//
// A load is a number of rounds over [Connections] shards. A series stays in one
// shard, so its samples arrive in order, and no shard starts a round before all
// have ended the last. Without that barrier a fast shard would run ahead, and
// Prometheus refuses samples over an hour older than its newest.
package load

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// Connections is the number of shards, each with a connection of its own.
	Connections = 4

	// RoundSpan is the most sample time that a round should cover.
	RoundSpan = 20 * time.Minute
)

func lockstep(ctx context.Context, rounds int, send func(round, shard int) error) error {
	for round := range rounds {
		if err := ctx.Err(); err != nil {
			return err
		}
		var shards errgroup.Group
		for shard := range Connections {
			shards.Go(func() error { return send(round, shard) })
		}
		if err := shards.Wait(); err != nil {
			return err
		}
	}
	return nil
}
