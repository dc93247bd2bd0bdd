// Package dial connects a command to a server's gRPC, which is on the same port as its HTTP.
package dial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rollcall-tsdb/rollcall/api/rpc"
	"github.com/rollcall-tsdb/rollcall/internal/client"
)

// Server returns a connection that sends the client's token with each call, and takes the
// largest message that a server sends. It connects at the first call. The caller closes it.
func Server(c client.Client) (*grpc.ClientConn, error) {
	u, err := url.Parse(c.URL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("--url must begin with http:// or https://")
	}
	if strings.Trim(u.Path, "/") != "" {
		return nil, errors.New("--url must have no path, since this command speaks gRPC")
	}
	transport, port := insecure.NewCredentials(), "80"
	if u.Scheme == "https" {
		trust, err := c.TLSConfig()
		if err != nil {
			return nil, err
		}
		transport, port = credentials.NewTLS(trust), "443"
	}
	password, _ := u.User.Password()
	return grpc.NewClient("passthrough:///"+net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)),
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(bearer(cmp.Or(c.Secret(), password))),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(rpc.MaxMessageBytes)),
	)
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if b == "" {
		return nil, nil
	}
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// RequireTransportSecurity leaves that choice to the URL, as over HTTP.
func (bearer) RequireTransportSecurity() bool { return false }

// Explain turns the error of a call into a message for people. Other errors, and nil, stay as they are.
func Explain(err error) error {
	s, ok := status.FromError(err)
	switch {
	case err == nil || !ok:
		return err
	case s.Code() == codes.Unavailable && strings.Contains(s.Message(), "server preface"):
		return fmt.Errorf("no gRPC is spoken there; a server with TLS needs https:// in --url, and a proxy must pass HTTP/2 (%s)", s.Message())
	case s.Code() == codes.Unavailable:
		return fmt.Errorf("the server is unavailable: %s", s.Message())
	case s.Code() == codes.Unauthenticated:
		return fmt.Errorf("%s; give it with --token or ROLLCALL_TOKEN", s.Message())
	default:
		return errors.New(s.Message())
	}
}
