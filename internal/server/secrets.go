package server

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/internal/config"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const adminTokenFile = "admin.token"

// secrets are the tokens and the certificate in force.
type secrets struct {
	keyring     access.Keyring
	certificate atomic.Pointer[tls.Certificate]
}

// loadedSecrets have been read from their files, and are not yet in force.
type loadedSecrets struct {
	admin       string
	tokens      []access.Token
	certificate *tls.Certificate // nil without TLS
}

// readSecrets reads all but the admin token, which needs the data folder.
func readSecrets(o Options, c config.Config) (loaded loadedSecrets, err error) {
	if loaded.tokens, err = c.ReadTokens(); err != nil || o.TLSCert == "" && o.TLSKey == "" {
		return loaded, err
	}
	certificate, err := tls.LoadX509KeyPair(o.TLSCert, o.TLSKey)
	if err != nil {
		return loaded, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	loaded.certificate = &certificate
	return loaded, nil
}

func (s *secrets) use(loaded loadedSecrets) {
	s.keyring.Set(loaded.admin, loaded.tokens)
	s.certificate.Store(loaded.certificate)
}

// tlsConfig follows reloads of the certificate. It is nil if there is none.
func (s *secrets) tlsConfig(protocols ...string) *tls.Config {
	if s.certificate.Load() == nil {
		return nil
	}
	return &tls.Config{
		NextProtos:     protocols,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil },
	}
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
