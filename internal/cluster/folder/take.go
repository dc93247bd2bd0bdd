package folder

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall-tsdb/rollcall/internal/bucket"
)

// SyncsPerLog is for tsdb.Options.SealAfterSyncs. Each sync is a message, which Take needs some microseconds to read however small it is.
const SyncsPerLog = 200_000

// Options say where a shard is. Only the logger is optional.
type Options struct {
	JetStream jetstream.JetStream
	// Stream has been made by CreateStream. If the shard has had another so far, the logs in that one are given up.
	Stream string
	Bucket bucket.Bucket
	Prefix string
	Cache  *Cache
	Logger *slog.Logger
}

// Take makes the caller the owner of a shard, which may be new. The context is only for the taking.
func Take(ctx context.Context, opts Options) (*Folder, error) {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.Prefix != "" {
		opts.Prefix = strings.TrimSuffix(opts.Prefix, "/") + "/"
	}
	f := &Folder{
		opts: opts, owner: rand.Text()[:16], wakeTidier: make(chan struct{}, 1),
		files: map[string]file{}, logs: map[string]*log{}, holders: map[string]int{},
	}
	f.ctx, f.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { f.cancel(context.Cause(ctx)) })
	err := f.take()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("take %s: %w", opts.Stream, unavailable(err)), f.Close())
	}
	f.tidier.Go(f.keepTidy)
	return f, nil
}

func (f *Folder) take() (err error) {
	if f.stream, err = openStream(f.ctx, f.opts.JetStream, f.opts.Stream); err != nil {
		return err
	}
	if err := f.raiseEpoch(); err != nil {
		return err
	}
	maps.Copy(f.files, f.saved.Files)
	for _, file := range f.files {
		if file.Key != "" {
			f.holders[file.Key] = 0
		}
	}
	if err := f.takeLogs(); err != nil {
		// A later owner may have trimmed what looks lost.
		ctx, cancel := f.request(0)
		defer cancel()
		if found, _, readErr := f.readDirectory(ctx); readErr == nil && found.Owner != f.owner {
			return ErrFenced
		}
		return err
	}
	f.fetchLedger()
	f.unsure = true
	return f.save()
}

// fetchLedger fills the cache with what the store is about to read one file after another.
func (f *Folder) fetchLedger() {
	fetches, failed := errgroup.WithContext(f.ctx)
	fetches.SetLimit(parallelFetches)
	for name, file := range f.files {
		if isLedger(name) && file.Size > 0 && failed.Err() == nil {
			fetches.Go(func() error { return (&object{folder: f, file: file}).readInChunk(make([]byte, 1), 0) })
		}
	}
	_ = fetches.Wait() // the store will meet the failure, if it lasts
}

func (f *Folder) raiseEpoch() error {
	ctx, cancel := f.request(0)
	defer cancel()
	key := f.opts.Prefix + directoryKey
	for {
		found, version, err := f.readDirectory(ctx)
		switch {
		case errors.Is(err, fs.ErrNotExist) && f.stream.wasUsed():
			return fmt.Errorf("%w: the stream has been written to, but the bucket has no %s", ErrLost, key)
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		case found.Owner != f.owner:
			found.Format, found.Epoch, found.Owner, found.Serial = directoryFormat, found.Epoch+1, f.owner, 0
			if version, err = f.opts.Bucket.PutIf(ctx, key, found.encode(), version); errors.Is(err, bucket.ErrChanged) {
				continue
			}
		}
		f.epoch, f.saved, f.version = found.Epoch, found, version
		return err
	}
}

func (f *Folder) takeLogs() error {
	if f.saved.Stream != f.opts.Stream {
		if f.saved.Stream != "" {
			f.opts.Logger.Warn("the shard has a new stream: what was not sealed in the old one is given up", "old", f.saved.Stream, "new", f.opts.Stream)
		}
		return f.stream.mark(f.ctx, f.epoch, 0)
	}
	if err := f.stream.mark(f.ctx, f.epoch, f.saved.Last); err != nil {
		return err
	}
	return f.replay(f.saved.First)
}
