package server

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

const compactPath = "/v1/admin/compact"

type rollcall struct{}

func (rollcall) args(s *Server) []string {
	args := []string{"serve", "--data", s.dataDir(), "--listen", s.Addr, "--opentsdb-listen", s.PutAddr}
	if s.configured {
		args = append(args, "--config", s.configPath())
	}
	return args
}

// A 2xx already means visible.
func (rollcall) flush(context.Context, *Server) error { return nil }

func (rollcall) compact(ctx context.Context, s *Server) error { return s.post(ctx, compactPath) }

// Everything counts: the log, the index and the rollups too.
func (rollcall) diskBytes(_ context.Context, s *Server) (int64, error) {
	return folderBytes(s.dataDir())
}

func (rollcall) putLinesCounter() string {
	return `rollcall_ingest_samples_total{protocol="opentsdb_line"}`
}

// AdminToken returns the token that Rollcall made at its first start.
func (s *Server) AdminToken() (string, error) {
	token, err := os.ReadFile(filepath.Join(s.dataDir(), "admin.token"))
	return strings.TrimSpace(string(token)), err
}

// ExpireNow makes Rollcall apply its retention without the usual grace.
func (s *Server) ExpireNow(ctx context.Context) error {
	token, err := s.AdminToken()
	if err != nil {
		return err
	}
	_, err = s.Call(ctx, http.MethodPost, compactPath+"?expire=now", token)
	return err
}
