package bucket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

type s3 struct {
	client         *minio.Client
	bucket, prefix string
}

// Open takes s3://bucket/prefix and an optional endpoint. It touches neither yet.
func Open(location, endpoint string) (Bucket, error) {
	bucketAndPrefix, isS3 := strings.CutPrefix(location, "s3://")
	bucket, prefix, _ := strings.Cut(bucketAndPrefix, "/")
	if !isS3 || bucket == "" {
		return nil, errors.New("name a bucket, as in s3://bucket/prefix")
	}
	address, err := url.Parse(cmp.Or(endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || strings.Trim(address.Path, "/") != "" || address.User != nil {
		return nil, errors.New("the S3 endpoint must be a scheme and a host, as in https://s3.example.com:9000")
	}
	keys, err := findKeys()
	if err != nil {
		return nil, err
	}
	client, err := minio.New(address.Host, &minio.Options{
		Creds: keys, Secure: address.Scheme == "https", Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	})
	if err != nil {
		return nil, err
	}
	if prefix = path.Clean("/" + prefix)[1:]; prefix != "" {
		prefix += "/"
	}
	return &s3{client, bucket, prefix}, nil
}

// findKeys looks only where the user has put them. It asks no metadata service.
func findKeys() (*credentials.Credentials, error) {
	var cause error
	for _, keys := range [...]*credentials.Credentials{credentials.NewEnvAWS(), credentials.NewFileAWSCredentials("", "")} {
		var found credentials.Value
		if found, cause = keys.GetWithContext(nil); cause == nil && found.AccessKeyID != "" && found.SecretAccessKey != "" {
			return keys, nil
		}
	}
	return nil, errors.Join(errors.New("found no keys for S3: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"), cause)
}

// explain names the object that an error is about, and gives it this package's marks.
func (s *s3) explain(doing, key string, err error) error {
	if err == nil {
		return nil
	}
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = fs.ErrNotExist
	}
	return fmt.Errorf("%s s3://%s/%s%s: %w", doing, s.bucket, s.prefix, key, err)
}

func (s *s3) Get(ctx context.Context, key string) ([]byte, string, error) {
	content, info, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, s.prefix+key, minio.GetObjectOptions{})
	if err != nil {
		return nil, "", s.explain("read", key, err)
	}
	defer content.Close()
	data, err := io.ReadAll(content)
	return data, info.ETag, s.explain("read", key, err)
}

func (s *s3) PutIf(ctx context.Context, key string, data []byte, version string) (string, error) {
	opts := minio.PutObjectOptions{SendContentMd5: true, DisableMultipart: true}
	if version == "" {
		opts.SetMatchETagExcept("*")
	} else {
		opts.SetMatchETag(version)
	}
	info, err := s.client.PutObject(ctx, s.bucket, s.prefix+key, bytes.NewReader(data), int64(len(data)), opts)
	// Amazon answers "no such key" to a condition on an object that is gone.
	if answer := minio.ToErrorResponse(err); answer.StatusCode == http.StatusPreconditionFailed ||
		answer.Code == "ConditionalRequestConflict" || answer.Code == minio.NoSuchKey {
		err = ErrChanged
	}
	return info.ETag, s.explain("write", key, err)
}

func (s *s3) Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	var opts minio.GetObjectOptions
	if length != ToEnd {
		if err := opts.SetRange(offset, offset+length-1); err != nil {
			return nil, s.explain("read", key, err)
		}
	}
	content, _, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, s.prefix+key, opts)
	return content, s.explain("read", key, err)
}

func (s *s3) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	_, err := s.client.PutObject(ctx, s.bucket, s.prefix+key, content, size, minio.PutObjectOptions{SendContentMd5: true})
	return s.explain("write", key, err)
}

func (s *s3) List(ctx context.Context, folder string) (map[string]int64, error) {
	sizes := map[string]int64{}
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix + folder}) {
		if object.Err != nil {
			return nil, s.explain("list", folder, object.Err)
		}
		sizes[strings.TrimPrefix(object.Key, s.prefix+folder)] = object.Size
	}
	return sizes, ctx.Err() // at which the listing just stops
}

func (s *s3) Remove(ctx context.Context, key string) error {
	return s.explain("remove", key, s.client.RemoveObject(ctx, s.bucket, s.prefix+key, minio.RemoveObjectOptions{}))
}
