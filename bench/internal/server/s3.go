package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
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
		if err := ChooseAddrs(&part.http, &part.grpc); err != nil {
			return nil, err
		}
	}
	return s, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(s3Identities), 0o600)
}

func (s *S3) parts() []*weedPart { return []*weedPart{&s.master, &s.volume, &s.filer, &s.api} }

// Endpoint is the base of the S3 API.
func (s *S3) Endpoint() string { return "http://" + s.api.http }

// ClientEnv is a whole environment, so that it has none of the machine's own AWS settings.
func (s *S3) ClientEnv() []string {
	return []string{"HOME=" + s.Dir, "AWS_ENDPOINT_URL=" + s.Endpoint(), "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=testsecret"}
}

// Start runs the server and waits until it answers. It holds uploads back for its first 15 seconds.
func (s *S3) Start(ctx context.Context) error {
	args := []string{
		"server", "-dir=data", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=32", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	for _, part := range s.parts() {
		args = append(args, "-"+part.name+".port="+portOf(part.http), "-"+part.name+".port.grpc="+portOf(part.grpc))
	}
	isNew := os.Mkdir(s.dataDir(), 0o700) == nil
	if err := s.Launch(s.binary, args...); err != nil {
		return err
	}
	const every = 100 * time.Millisecond
	if err := s.awaitStart(ctx, every, http.MethodGet, s.Endpoint()+"/status"); err != nil || !isNew {
		return err
	}
	// A bucket is a folder of the filer's, which needs no signature.
	if err := s.awaitStart(ctx, every, http.MethodPost, "http://"+s.filer.http+"/buckets/"+Bucket+"/"); err != nil {
		return err
	}
	return s.awaitStart(ctx, every, http.MethodGet, "http://"+s.master.http+"/dir/assign?collection="+Bucket)
}

// Close kills the server, and clears up after it.
func (s *S3) Close() {
	s.Kill()
	for _, part := range s.parts() {
		RemoveSeaweedSockets(part.grpc)
	}
}

// RemoveSeaweedSockets removes the Unix sockets that SeaweedFS makes in /tmp for an address that it listened on.
func RemoveSeaweedSockets(addr string) {
	sockets, _ := filepath.Glob("/tmp/seaweedfs-*-" + portOf(addr) + ".sock") // The pattern is valid.
	for _, socket := range sockets {
		_ = os.Remove(socket) // A leftover does no harm.
	}
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr) // A listener gave the address.
	return port
}

// folderBytes returns the size of the files under a folder of the filer's.
func (s *S3) folderBytes(ctx context.Context, folder string) (total int64, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.filer.http+folder+"/?limit=100000", http.NoBody)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	var listing struct {
		Entries []struct {
			FullPath string
			Mode     fs.FileMode
			FileSize int64
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&listing); err != nil {
		return 0, fmt.Errorf("list %s: %s: %w", folder, response.Status, err)
	}
	for _, entry := range listing.Entries {
		if entry.Mode.IsDir() {
			if entry.FileSize, err = s.folderBytes(ctx, entry.FullPath); err != nil {
				return 0, err
			}
		}
		total += entry.FileSize
	}
	return total, nil
}
