package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Cluster says where the nodes of a cluster keep what they share.
type Cluster struct {
	// NATS is the URLs of its servers, between commas.
	NATS                                           string
	NATSCredentialsFile, NATSTokenFile, NATSCAFile string
	// NATSMonitors are the URLs of their monitoring ports.
	NATSMonitors []string
	// Bucket is s3://name/prefix, at S3Endpoint or else at AWS.
	Bucket, S3Endpoint string
	// Shards and Replicas are for the first start; 0 is the default, or what the cluster has.
	Shards, Replicas int
	// CacheBytes bounds the copies of blocks in the data folder.
	CacheBytes int64
}

func (c *Config) readCluster(node *yaml.Node) error {
	if isBlank(node) {
		return nil
	}
	c.Cluster = &Cluster{CacheBytes: 10 << 30}
	err := keys{
		"nats":                  scalar(&c.Cluster.NATS, parseNATSURLs),
		"nats_credentials_file": scalar(&c.Cluster.NATSCredentialsFile, parseText),
		"nats_token_file":       scalar(&c.Cluster.NATSTokenFile, parseText),
		"nats_ca_file":          scalar(&c.Cluster.NATSCAFile, parseText),
		"nats_monitors":         list(&c.Cluster.NATSMonitors, readWebURL),
		"bucket":                scalar(&c.Cluster.Bucket, urlParser("s3")),
		"s3_endpoint":           scalar(&c.Cluster.S3Endpoint, urlParser("https", "http")),
		"shards":                scalar(&c.Cluster.Shards, countParser(256)),
		"replicas":              scalar(&c.Cluster.Replicas, countParser(5)),
		"cache":                 scalar(&c.Cluster.CacheBytes, parseSize),
	}.read(node)
	if err == nil && (c.Cluster.NATS == "" || c.Cluster.Bucket == "") {
		return errorAt(node, "a cluster needs nats, such as nats://nats-1:4222, and bucket, such as s3://metrics/rollcall")
	}
	return err
}

// urlParser does not repeat a bad URL, which may hold a password.
func urlParser(schemes ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if u, err := url.Parse(text); err != nil || u.Host == "" || !slices.Contains(schemes, u.Scheme) {
			return "", errors.New("want a URL that begins with " + strings.Join(schemes, ":// or ") + "://")
		}
		return text, nil
	}
}

func parseNATSURLs(text string) (string, error) {
	for one := range strings.SplitSeq(text, ",") {
		if _, err := urlParser("nats", "tls")(strings.TrimSpace(one)); err != nil {
			return "", fmt.Errorf("%w, or several between commas", err)
		}
	}
	return text, nil
}

func readWebURL(node *yaml.Node) (text string, err error) {
	err = scalar(&text, urlParser("https", "http"))(node)
	return text, err
}

func countParser(most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := parseCount(text)
		if n > most {
			return 0, fmt.Errorf("%d is more than the limit of %d", n, most)
		}
		return n, err
	}
}
