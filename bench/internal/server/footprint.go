package server

import (
	"context"
	"errors"
	"net/http"
	"net/url"
)

// A Footprint is what a process holds at one moment.
type Footprint struct{ ResidentBytes, OpenFiles float64 }

// Footprint returns what Rollcall holds now.
func (s *Server) Footprint(ctx context.Context) (Footprint, error) {
	resident, errResident := s.ownMetric(ctx, "process_resident_memory_bytes")
	files, errFiles := s.ownMetric(ctx, "process_open_fds")
	return Footprint{resident, files}, errors.Join(errResident, errFiles)
}

// DeleteSeries has Rollcall delete all that a selector matches.
func (s *Server) DeleteSeries(ctx context.Context, selector string) error {
	token, err := s.AdminToken()
	if err == nil {
		_, err = s.Call(ctx, http.MethodPost, "/api/v1/admin/tsdb/delete_series?match[]="+url.QueryEscape(selector), token)
	}
	return err
}
