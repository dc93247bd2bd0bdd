// Package cluster makes one store of several nodes, a JetStream cluster and an S3 bucket.
//
// The hash buckets of the series are divided into shards. A shard is an ordinary tsdb.DB on a
// folder whose logs are in a stream and whose other files are in the bucket, so any node can open
// it. The one that holds its lease does.
//
//	sender ─ any node ─ decode, fold, divide ─┐                     ┌ stream (then 2xx)
//	                                          ├─ owners ─ tsdb.DB ──┤
//	query ── any node ─ plan ... merge ───────┘                     └ bucket, through a cache
//
// Whatever a node is asked, it calls the owners of the shards concerned, itself included, and puts
// their answers together. A call has a topic, and each topic's two sides lie in one file. It begins
// only once every shard has an owner that accepts it, so a missing shard is an error.
//
// The subpackages: lease (who owns what), folder (a shard's files), peer (calls between nodes),
// and natstest (for tests).
package cluster
