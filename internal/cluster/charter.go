package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/internal/bucket"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/folder"
)

// The objects of the bucket that belong to no shard.
const (
	charterObject = "cluster.json"
	keyObject     = "sketch.key"
	streamsObject = "streams.json"
)

const (
	charterVersion  = 1
	defaultShards   = 12
	defaultReplicas = 3
)

// A mismatch is a reason not to join that waiting will not mend.
type mismatchError struct{ error }

func mismatch(format string, args ...any) error { return mismatchError{fmt.Errorf(format, args...)} }

// A charter is what the first node decides for all, and for good.
type charter struct {
	Version int `json:"version"`
	Shards  int `json:"shards"`
	// Secret is what nodes know each other by. Whoever can read it has the data anyway.
	Secret string `json:"secret"`
	KeyID  string `json:"sketch_key_id"`
}

// agree returns the object that the bucket has under a name, which is the proposal if it had none.
func agree(ctx context.Context, b bucket.Bucket, name string, proposal []byte) (data []byte, version string, err error) {
	for {
		if data, version, err = b.Get(ctx, name); !errors.Is(err, fs.ErrNotExist) {
			return data, version, err
		}
		if version, err = b.PutIf(ctx, name, proposal, ""); !errors.Is(err, bucket.ErrChanged) {
			return proposal, version, err
		}
	}
}

func agreeOnJSON[T any](ctx context.Context, b bucket.Bucket, name string, proposal T) (agreed T, version string, err error) {
	data, _ := json.Marshal(proposal) // of strings and numbers
	if data, version, err = agree(ctx, b, name, data); err != nil {
		return agreed, "", fmt.Errorf("the bucket: %w", err)
	}
	if err := json.Unmarshal(data, &agreed); err != nil {
		return agreed, "", mismatch("the bucket's %s is damaged: %w", name, err)
	}
	return agreed, version, nil
}

// checkConditions makes sure of what the fences rest on. Some servers ignore the conditions of a write.
func checkConditions(ctx context.Context, b bucket.Bucket) error {
	data, _, err := b.Get(ctx, charterObject)
	if err != nil {
		return err
	}
	for _, wrongVersion := range [...]string{"", "00000000000000000000000000000000"} {
		if _, err := b.PutIf(ctx, charterObject, data, wrongVersion); err == nil {
			return mismatch("the bucket's server ignores If-None-Match or If-Match, without which two nodes could overwrite each other's data")
		} else if !errors.Is(err, bucket.ErrChanged) {
			return err
		}
	}
	return nil
}

// agreeOnCharter also returns the sketch key, which lies in the bucket unless each node is given it.
func agreeOnCharter(ctx context.Context, opts *Options) (c charter, key *downsample.Key, err error) {
	if key = opts.SketchKey; key == nil {
		if key, err = agreeOnKey(ctx, opts.Bucket); err != nil {
			return c, nil, err
		}
	}
	c, _, err = agreeOnJSON(ctx, opts.Bucket, charterObject, charter{charterVersion, cmp.Or(opts.Shards, defaultShards), rand.Text(), key.ID()})
	switch {
	case err != nil:
	case c.Version != charterVersion || c.Shards < 1:
		err = mismatch("the cluster in this bucket has format version %d, and this program reads version %d", c.Version, charterVersion)
	case opts.Shards != 0 && opts.Shards != c.Shards:
		err = mismatch("cluster.shards is %d, but the cluster in this bucket has %d, which cannot be changed", opts.Shards, c.Shards)
	case c.KeyID != key.ID():
		err = mismatch("the cluster's sketch key is %s, and sketch_key_file has %s: under another key every user would be counted anew", c.KeyID, key.ID())
	default:
		err = checkConditions(ctx, opts.Bucket)
	}
	return c, key, err
}

func agreeOnKey(ctx context.Context, b bucket.Bucket) (*downsample.Key, error) {
	// The key is written before the charter, so it is read after it.
	_, _, err := b.Get(ctx, charterObject)
	var spelled []byte
	if errors.Is(err, fs.ErrNotExist) {
		key := downsample.NewKey()
		spelled, _, err = agree(ctx, b, keyObject, key.Spell())
	} else if err == nil {
		if spelled, _, err = b.Get(ctx, keyObject); errors.Is(err, fs.ErrNotExist) {
			return nil, mismatch("the cluster was started with a sketch_key_file, which every node needs")
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the bucket: %w", err)
	}
	key, err := downsample.ParseKey(spelled)
	if err != nil {
		return nil, mismatch("the bucket's %s: %w", keyObject, err)
	}
	return &key, nil
}

// streams names what a cluster has in JetStream. Once they are made, a missing one means lost writes.
type streams struct {
	ID     string `json:"id"`
	IsMade bool   `json:"made"`
}

func (s streams) ofShard(shard int) string { return fmt.Sprintf("rollcall-%s-%d", s.ID, shard) }

func (s streams) ofLeases() string { return "rollcall-" + s.ID }

func agreeOnStreams(ctx context.Context, js jetstream.JetStream, opts *Options, shards []int) (s streams, leases jetstream.KeyValue, err error) {
	s, version, err := agreeOnJSON(ctx, opts.Bucket, streamsObject, streams{ID: rand.Text()[:8]})
	if err != nil {
		return s, nil, err
	}
	if !s.IsMade {
		if err := s.create(ctx, js, shards, cmp.Or(opts.Replicas, defaultReplicas)); err != nil {
			return s, nil, fmt.Errorf("make the streams in JetStream: %w", err)
		}
		made, _ := json.Marshal(streams{s.ID, true})
		if _, err := opts.Bucket.PutIf(ctx, streamsObject, made, version); err != nil && !errors.Is(err, bucket.ErrChanged) {
			return s, nil, err
		}
	}
	if leases, err = js.KeyValue(ctx, s.ofLeases()); errors.Is(err, jetstream.ErrBucketNotFound) {
		err = fmt.Errorf("NATS does not have this cluster's streams (%s-*), which hold the writes that are not sealed yet. "+
			"If they are lost for good, stop all nodes and remove %s from the bucket to go on without them", s.ofLeases(), streamsObject)
	}
	return s, leases, err
}

func (s streams) create(ctx context.Context, js jetstream.JetStream, shards []int, replicas int) error {
	_, err := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: s.ofLeases(), Description: "Rollcall's leases", Replicas: replicas})
	if refusal := new(jetstream.APIError); errors.As(err, &refusal) && refusal.ErrorCode == replicasNotSupported {
		return mismatch("this NATS server is in no cluster, so it cannot keep %d replicas; to accept the risk, set cluster.replicas to 1", replicas)
	} else if err != nil {
		return err
	}
	return inParallel(shards, func(_, shard int) error { return folder.CreateStream(ctx, js, s.ofShard(shard), replicas) })
}

const replicasNotSupported jetstream.ErrorCode = 10074
