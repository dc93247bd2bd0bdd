// Telegraf, for the tests of real senders. It is apart from the other peers so
// that it does not move their dependencies. Only the plugins that the tests
// build are accounted for, so do not tidy this: to change the version, go get it
// and build once with -mod=mod and the tags in internal/server/agents.go.
module github.com/rollcall-tsdb/rollcall/bench/peers/telegraf

go 1.26.8

require github.com/influxdata/telegraf v1.37.2 // indirect
