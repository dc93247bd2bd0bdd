// Package natstest runs NATS inside a test.
package natstest

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Start runs one server with JetStream on loopback until the test ends, and returns its URL.
func Start(tb testing.TB) (url string) {
	tb.Helper()
	return StartWith(tb, func(*server.Options) {}).ClientURL()
}

// StartWith is Start for a test that changes the server's options, or stops it.
func StartWith(tb testing.TB, change func(*server.Options)) *server.Server {
	tb.Helper()
	opts := &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: tb.TempDir(), NoLog: true, NoSigs: true}
	change(opts)
	s, err := server.NewServer(opts)
	if err != nil {
		tb.Fatalf("start NATS: %v", err)
	}
	s.Start()
	tb.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	if !s.ReadyForConnections(time.Minute) {
		tb.Fatal("NATS has not started")
	}
	return s
}
