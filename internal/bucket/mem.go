package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
)

// Mem is a bucket in memory, whose requests can be made to fail.
type Mem struct {
	mu          sync.Mutex
	objects     map[string][]byte
	interceptor atomic.Pointer[Interceptor]
}

// An Interceptor stands in for each request, which has the name of a method of [Bucket]. It may
// run the request, fail it, run it and lose the answer, or fail a write and run it later.
type Interceptor func(method, key string, run func() error) error

// NewMem returns an empty bucket.
func NewMem() *Mem { return &Mem{objects: map[string][]byte{}} }

// Intercept sets the interceptor; nil is none.
func (m *Mem) Intercept(i Interceptor) { m.interceptor.Store(&i) }

func (m *Mem) request(ctx context.Context, method, key string, do func() error) error {
	run := func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		return do()
	}
	err := ctx.Err()
	if i := m.interceptor.Load(); err == nil && i != nil && *i != nil {
		err = (*i)(method, key, run)
	} else if err == nil {
		err = run()
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, key, err)
	}
	return nil
}

// versionOf goes by content, as S3 does.
func versionOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (m *Mem) find(ctx context.Context, method, key string) (data []byte, err error) {
	err = m.request(ctx, method, key, func() error {
		var ok bool
		if data, ok = m.objects[key]; !ok {
			return fs.ErrNotExist
		}
		return nil
	})
	return data, err
}

// Get implements [Bucket].
func (m *Mem) Get(ctx context.Context, key string) ([]byte, string, error) {
	data, err := m.find(ctx, "Get", key)
	if err != nil {
		return nil, "", err
	}
	return bytes.Clone(data), versionOf(data), nil
}

// PutIf implements [Bucket].
func (m *Mem) PutIf(ctx context.Context, key string, data []byte, version string) (string, error) {
	data = bytes.Clone(data)
	if err := m.request(ctx, "PutIf", key, func() error {
		if old, exists := m.objects[key]; exists && versionOf(old) != version || !exists && version != "" {
			return ErrChanged
		}
		m.objects[key] = data
		return nil
	}); err != nil {
		return "", err
	}
	return versionOf(data), nil
}

// Read implements [Bucket].
func (m *Mem) Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	data, err := m.find(ctx, "Read", key)
	if err != nil {
		return nil, err
	}
	if length == ToEnd {
		length = int64(len(data))
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(data), offset, length)), nil
}

// Put implements [Bucket].
func (m *Mem) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	data, err := io.ReadAll(io.LimitReader(content, size))
	if int64(len(data)) != size || err != nil {
		return fmt.Errorf("write %s: %w", key, cmp.Or(err, io.ErrUnexpectedEOF))
	}
	return m.request(ctx, "Put", key, func() error {
		m.objects[key] = data
		return nil
	})
}

// List implements [Bucket].
func (m *Mem) List(ctx context.Context, folder string) (map[string]int64, error) {
	sizes := map[string]int64{}
	if err := m.request(ctx, "List", folder, func() error {
		for key, data := range m.objects {
			if name, ok := strings.CutPrefix(key, folder); ok && !strings.Contains(name, "/") {
				sizes[name] = int64(len(data))
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return sizes, nil
}

// Remove implements [Bucket].
func (m *Mem) Remove(ctx context.Context, key string) error {
	return m.request(ctx, "Remove", key, func() error {
		delete(m.objects, key)
		return nil
	})
}
