module github.com/rollcall-tsdb/rollcall/bench

go 1.26.8

require (
	github.com/golang/snappy v1.0.0
	golang.org/x/sync v0.24.0
)
