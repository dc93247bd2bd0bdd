package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// An s3Store is a prefix in a bucket.
type s3Store struct {
	client         *minio.Client
	bucket, prefix string
}

func openS3(bucketAndPrefix, endpoint string) (*s3Store, error) {
	bucket, prefix, _ := strings.Cut(bucketAndPrefix, "/")
	if bucket == "" {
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
	return &s3Store{client, bucket, strings.Trim(prefix, "/")}, err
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

func (s *s3Store) key(folder, name string) string { return path.Join(s.prefix, folder) + "/" + name }

func (s *s3Store) put(ctx context.Context, folder, name string, content io.Reader, size int64) error {
	_, err := s.client.PutObject(ctx, s.bucket, s.key(folder, name), content, size, minio.PutObjectOptions{SendContentMd5: true})
	return err
}

func (s *s3Store) get(ctx context.Context, folder, name string) (io.ReadCloser, error) {
	content, _, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, s.key(folder, name), minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, fmt.Errorf("%s: %w", s.key(folder, name), fs.ErrNotExist)
	}
	return content, err
}

func (s *s3Store) list(ctx context.Context, folder string) (map[string]int64, error) {
	prefix, sizes := s.key(folder, ""), map[string]int64{}
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return nil, fmt.Errorf("list s3://%s/%s: %w", s.bucket, prefix, object.Err)
		}
		sizes[strings.TrimPrefix(object.Key, prefix)] = object.Size
	}
	return sizes, ctx.Err() // at which the listing just stops
}

func (s *s3Store) remove(ctx context.Context, folder, name string) error {
	return s.client.RemoveObject(ctx, s.bucket, s.key(folder, name), minio.RemoveObjectOptions{})
}
