package workload

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

const (
	crowdClients, crowdRounds = 20, 5
	// So many further scrapes are sent, one each second, while a client asks.
	pacedScrapes = 10
)

// A crowd is clients that each ask the same requests over and over.
type crowd struct {
	*trial
	requests []promapi.Request
	// quiet holds the answers from when nothing else went on.
	quiet []promapi.Answer
}

// timeCrowds times nine narrow queries to each wide one: from many clients, and from one while writes run.
func (f scrapes) timeCrowds(ctx context.Context, t *trial) error {
	c := crowd{trial: t, requests: []promapi.Request{f.graph(`sum by (region) (rate(node_network_receive_bytes_total[5m]))`, liveInterval)}}
	for i := range 9 {
		c.requests = append(c.requests, f.hostPanel(i*f.hosts/9, time.Hour))
	}
	for _, request := range c.requests {
		answer, err := t.server.Ask(ctx, request)
		if err != nil {
			return err
		}
		c.quiet = append(c.quiet, answer)
	}
	if name := fmt.Sprintf("%d queries at once", crowdClients); t.options.Queries.MatchString(name) {
		if err := c.time(ctx, name, crowdClients, func(rounds int) bool { return rounds == crowdRounds }); err != nil {
			return err
		}
	}
	const name = "Queries while writes run"
	if !t.options.Queries.MatchString(name) {
		return nil
	}
	var written atomic.Bool
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		defer written.Store(true)
		return f.goOn(ctx, t.server)
	})
	both.Go(func() error { return c.time(ctx, name, 1, func(int) bool { return written.Load() }) })
	return both.Wait()
}

// goOn sends further scrapes of the same series. They begin after a gap, and so change no answer.
func (f scrapes) goOn(ctx context.Context, s *server.Server) error {
	f.start = f.end.Add(2 * f.interval)
	shards, began := shard(f, load.EncodeLabels), time.Now()
	return load.RemoteWrite(ctx, s.URL(), pacedScrapes, func(w *load.Writer, round, shard int) {
		for i, t := range shards[shard] {
			seconds := float64(round) + float64(i)/float64(len(shards[shard]))
			time.Sleep(time.Until(began.Add(time.Duration(seconds * float64(time.Second)))))
			t.scrape(ctx, w)
		}
	})
}

// time runs each client until it is done, and checks the answers of its last round.
func (c crowd) time(ctx context.Context, name string, clients int, done func(rounds int) bool) error {
	waits, bodies := make([][]time.Duration, clients), make([][]bytes.Buffer, clients)
	ask := func(client int) error {
		bodies[client] = make([]bytes.Buffer, len(c.requests))
		own := promapi.NewClient(c.server.URL())
		for rounds := 0; rounds == 0 || !done(rounds); rounds++ {
			for turn := range c.requests {
				i := (client + turn) % len(c.requests)
				bodies[client][i].Reset()
				sent := time.Now()
				if err := own.Fetch(ctx, &bodies[client][i], c.requests[i]); err != nil {
					return err
				}
				waits[client] = append(waits[client], time.Since(sent))
			}
		}
		return nil
	}
	took, err := c.clock(func() error {
		var all errgroup.Group
		for client := range clients {
			all.Go(func() error { return ask(client) })
		}
		return all.Wait()
	})
	if err != nil {
		return err
	}
	// CPU time cannot be told apart by request.
	if times := slices.Concat(waits...); c.options.CPU {
		c.setTime(name+": mean", took/time.Duration(len(times)))
	} else {
		c.setTime(name+": median", percentile(times, 50))
		c.setTime(name+": p99", percentile(times, 99))
	}
	for i := 0; i < clients*len(c.requests) && c.isRollcall(); i++ {
		answer, err := promapi.Decode(bodies[i%clients][i/clients].Bytes())
		if err != nil {
			return err
		}
		c.result.check(name, promapi.Diff(answer, c.quiet[i/clients], promapi.Rounding(0)))
	}
	return nil
}
