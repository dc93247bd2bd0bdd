package server

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const adminTokenFile = "admin.token"

// A port is a listener with the access rules that follow from its address.
type port struct {
	net.Listener
	policy access.Policy
}

// bind listens on address, which must be loopback unless the named flag allowed more.
func bind(address string, hosts []string, allowed bool, flag string) (*port, error) {
	// Binding the resolved address makes sure that it is the one that was checked.
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	loopback := resolved.IP.IsLoopback()
	if !loopback && !allowed {
		return nil, fmt.Errorf("%q is not a loopback address, so other machines could connect without credentials; to accept that, add %s", address, flag)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, err
	}
	// A name that cannot be had is empty, which adds nothing.
	listenName, _, _ := net.SplitHostPort(address)
	machineName, _ := os.Hostname()
	anonymous := access.UntilTokens
	if allowed {
		anonymous = access.Always
	}
	return &port{listener, access.Policy{Loopback: loopback, Anonymous: anonymous, Hosts: append([]string{listenName, machineName}, hosts...)}}, nil
}

// adminToken returns the data folder's token, which it makes if there is none.
func adminToken(folder vfs.FS) (string, error) {
	text, err := vfs.ReadFile(folder, adminTokenFile)
	if errors.Is(err, fs.ErrNotExist) {
		text = []byte(rand.Text() + "\n")
		err = vfs.WriteFile(folder, adminTokenFile, text)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", adminTokenFile, err)
	}
	token := strings.TrimSpace(string(text))
	if token == "" {
		return "", fmt.Errorf("%s is empty; remove it to get a new token", adminTokenFile)
	}
	return token, nil
}
