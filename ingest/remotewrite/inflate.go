package remotewrite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/golang/snappy"
	"github.com/klauspost/compress/zstd"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

var (
	zstdMagic         = []byte("\x28\xb5\x2f\xfd")
	framedSnappyMagic = []byte("\xff\x06\x00\x00sNaPpY")
)

// maxSnappyRatio bounds a snappy block, whose densest element turns 3 bytes into 64.
const maxSnappyRatio = 22

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(ingest.MaxBodyBytes))
})

// inflate decompresses body over dst. The bytes tell the codec, because vmagent
// can mislabel queued blocks, and no snappy block starts with zstd's magic number.
func inflate(ctx context.Context, dst, body []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(body, zstdMagic):
		return inflateZstd(ctx, dst, body)
	case bytes.HasPrefix(body, framedSnappyMagic):
		return dst, fmt.Errorf("%w: the body is in snappy's framed format; send one snappy block", ingest.ErrMalformed)
	}
	size, err := snappy.DecodedLen(body)
	if err == nil && size/maxSnappyRatio > len(body) {
		err = fmt.Errorf("%d bytes claim a decoded size of %d", len(body), size)
	}
	if err == nil {
		if size > ingest.MaxBodyBytes {
			return dst, ingest.ErrBodyTooLarge
		}
		if err := ingest.Hold(ctx, size); err != nil {
			return dst, err
		}
		dst = slices.Grow(dst[:0], size)[:size]
		_, err = snappy.Decode(dst, body)
	}
	if err != nil {
		return dst, fmt.Errorf("%w: the body is neither a snappy block nor zstd: %w", ingest.ErrMalformed, err)
	}
	return dst, nil
}

// zstdSlots bounds the memory that is not yet counted, since only decoding tells how much it is.
var zstdSlots = make(chan struct{}, runtime.GOMAXPROCS(0))

func inflateZstd(ctx context.Context, dst, body []byte) ([]byte, error) {
	decoder, err := zstdDecoder()
	if err != nil {
		return dst, err
	}
	zstdSlots <- struct{}{}
	defer func() { <-zstdSlots }()
	dst, err = decoder.DecodeAll(body, dst[:0])
	switch {
	case errors.Is(err, zstd.ErrDecoderSizeExceeded), errors.Is(err, zstd.ErrWindowSizeExceeded):
		return dst, ingest.ErrBodyTooLarge
	case err != nil:
		return dst, fmt.Errorf("%w: corrupt zstd: %w", ingest.ErrMalformed, err)
	}
	return dst, ingest.Hold(ctx, len(dst))
}
