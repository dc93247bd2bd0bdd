package bucket_test

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/rollcall-tsdb/rollcall/internal/bucket"
)

var endpoint = flag.String("s3", "", "the endpoint of an S3 server with a bucket called rollcall, to be held to the same promises as Mem")

func onEach(t *testing.T, test func(*testing.T, bucket.Bucket)) {
	t.Run("memory", func(t *testing.T) { test(t, bucket.NewMem()) })
	if *endpoint != "" {
		b, err := bucket.Open("s3://rollcall/test/"+rand.Text(), *endpoint)
		expect(t, err, nil)
		t.Run("S3", func(t *testing.T) { test(t, b) })
	}
}

func expect(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func TestAConditionalWriteNeedsTheLatestVersion(t *testing.T) {
	onEach(t, func(t *testing.T, b bucket.Bucket) {
		ctx := t.Context()
		_, _, err := b.Get(ctx, "a")
		expect(t, err, fs.ErrNotExist)
		first, err := b.PutIf(ctx, "a", []byte("1"), "")
		expect(t, err, nil)
		second, err := b.PutIf(ctx, "a", []byte("2"), first)
		expect(t, err, nil)
		for _, stale := range []string{"", first} {
			_, err = b.PutIf(ctx, "a", []byte("3"), stale)
			expect(t, err, bucket.ErrChanged)
		}
		if data, version, err := b.Get(ctx, "a"); string(data) != "2" || version != second {
			t.Fatalf("got %q of version %s (%v), want 2 of %s", data, version, err, second)
		}
		expect(t, errors.Join(b.Remove(ctx, "a"), b.Remove(ctx, "a")), nil)
		_, err = b.PutIf(ctx, "a", []byte("4"), second)
		expect(t, err, bucket.ErrChanged)
	})
}

func TestOneOfRacingWritesWins(t *testing.T) {
	onEach(t, func(t *testing.T, b bucket.Bucket) {
		version := ""
		for round := range 5 {
			var winners atomic.Int32
			var writers sync.WaitGroup
			for i := range 8 {
				writers.Go(func() {
					if _, err := b.PutIf(t.Context(), "a", fmt.Append(nil, round, i), version); err == nil {
						winners.Add(1)
					}
				})
			}
			if writers.Wait(); winners.Load() != 1 {
				t.Fatalf("round %d has %d winners", round, winners.Load())
			}
			var err error
			_, version, err = b.Get(t.Context(), "a")
			expect(t, err, nil)
		}
	})
}

func TestObjectsAreWholeAndReadInParts(t *testing.T) {
	onEach(t, func(t *testing.T, b bucket.Bucket) {
		ctx := t.Context()
		for key, text := range map[string]string{"f/digits": "0123456789", "f/empty": "", "fx/other": "x"} {
			expect(t, b.Put(ctx, key, strings.NewReader(text), int64(len(text))), nil)
		}
		if b.Put(ctx, "f/half", io.MultiReader(strings.NewReader("01"), iotest.ErrReader(fs.ErrInvalid)), 4) == nil {
			t.Error("half an object was taken")
		}
		if sizes, err := b.List(ctx, "f/"); !maps.Equal(sizes, map[string]int64{"digits": 10, "empty": 0}) {
			t.Errorf("the list is %v (%v)", sizes, err)
		}
		for want, part := range map[string][2]int64{"0123456789": {0, bucket.ToEnd}, "0": {0, 1}, "345": {3, 3}, "9": {9, 1}} {
			content, err := b.Read(ctx, "f/digits", part[0], part[1])
			expect(t, err, nil)
			if got, err := io.ReadAll(content); errors.Join(err, content.Close()) != nil || string(got) != want {
				t.Errorf("%v is %q (%v), want %q", part, got, err, want)
			}
		}
		_, err := b.Read(ctx, "f/none", 0, 1)
		expect(t, err, fs.ErrNotExist)
	})
}
