package server

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
)

const (
	// Bucket is the one that an [S3] has.
	Bucket = "rollcall"

	s3Identities = `{"identities":[{"name":"test","credentials":[{"accessKey":"test","secretKey":"testsecret"}],"actions":["Admin","Read","Write","List"]}]}`
)

// S3 is SeaweedFS, with all its parts in one process.
type S3 struct {
	Process
	binary                     string
	master, volume, filer, api weedPart
}

type weedPart struct{ name, http, grpc string }

// NewS3 prepares a server in dir, which must exist, without starting it.
func NewS3(binary, dir string) (*S3, error) {
	s := &S3{Process: Process{Dir: dir, name: "SeaweedFS"}, binary: binary}
	s.master.name, s.volume.name, s.filer.name, s.api.name = "master", "volume", "filer", "s3"
	for _, part := range s.parts() {
		if err := chooseAddrs(&part.http, &part.grpc); err != nil {
			return nil, err
		}
	}
	return s, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(s3Identities), 0o600)
}

func (s *S3) parts() []*weedPart { return []*weedPart{&s.master, &s.volume, &s.filer, &s.api} }

// Endpoint is the base of the S3 API.
func (s *S3) Endpoint() string { return "http://" + s.api.http }

// Env is a whole environment for a client, so that it has none of the machine's own AWS settings.
func (s *S3) Env() []string {
	return []string{"HOME=" + s.Dir, "AWS_ENDPOINT_URL=" + s.Endpoint(), "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=testsecret"}
}

// Start runs the server and waits until it can store objects.
func (s *S3) Start(ctx context.Context) error {
	args := []string{
		"server", "-dir=data", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=32", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	for _, part := range s.parts() {
		args = append(args, "-"+part.name+".port="+portOf(part.http), "-"+part.name+".port.grpc="+portOf(part.grpc))
	}
	if err := os.MkdirAll(s.dataDir(), 0o700); err != nil {
		return err
	}
	if err := s.launch(s.binary, args...); err != nil {
		return err
	}
	const every = 100 * time.Millisecond
	if err := s.awaitStart(ctx, every, http.MethodGet, s.Endpoint()+"/status"); err != nil {
		return err
	}
	// A bucket is a folder of the filer's, which needs no signature. Making it fails if it is there.
	bucket := "http://" + s.filer.http + "/buckets/" + Bucket + "/"
	_, _ = promapi.NewClient(bucket).Call(ctx, http.MethodPost, "", "")
	if err := s.awaitStart(ctx, every, http.MethodGet, bucket); err != nil {
		return err
	}
	return s.awaitStart(ctx, every, http.MethodGet, "http://"+s.master.http+"/dir/assign")
}

// Close kills the server, and removes the sockets that it cannot be told to put in its folder.
func (s *S3) Close() {
	s.Kill()
	for _, part := range s.parts() {
		_ = os.Remove("/tmp/seaweedfs-" + part.name + "-grpc-" + portOf(part.grpc) + ".sock") // It may never have started.
	}
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr) // A listener gave the address.
	return port
}
