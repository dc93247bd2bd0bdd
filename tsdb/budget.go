package tsdb

type budget struct{}
