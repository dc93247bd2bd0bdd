// Package e2e tests the Rollcall binary against real programs and real data.
//
// The tests build what they need and use only what a user has: the command
// line, signals and the network. Right answers are never written down; they
// come from a real Prometheus that holds the same samples, or from the samples
// themselves. Most checks are repeated in each state that data can be in: as
// written, compacted, and reopened.
//
// A cluster is held to the answers of a single server, and to what its senders
// had acknowledged while its processes were killed, paused and wiped.
//
//	go test -C bench ./...
//	go test -C bench ./e2e -run Dashboard -rollcall /path/to/rollcall
//	go test -C bench ./e2e -run ClusterLoses -v -fault-rounds 3 -timeout 1h
package e2e
