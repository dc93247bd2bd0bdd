package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

func (a *API) serveDelete(s surfaces) {
	s.rest(access.Admin, onlyPost, "/v1/admin/delete")
	postOrPut := []string{http.MethodPost, http.MethodPut}
	s.route(access.Admin, postOrPut, "/api/v1/admin/tsdb/delete_series", a.enveloped(a.deleteSeries))
	s.route(access.Admin, postOrPut, "/api/v1/admin/tsdb/clean_tombstones", a.enveloped(a.cleanTombstones))
}

func (s adminService) Delete(ctx context.Context, r *rollcallv1.DeleteRequest) (*rollcallv1.DeleteResponse, error) {
	var p params
	start, end := p.period(r.GetStart(), r.GetEnd())
	if start == end {
		p.reject("end", errors.New("it must be after the start, since it is left out"))
	}
	deleted, err := s.deleteMatches(ctx, &p, r.GetMatch(), downsample.Closed(start, end-1), r.GetDryRun())
	if err != nil {
		return nil, err
	}
	reply := &rollcallv1.DeleteResponse{Series: uint32(deleted.Series), Samples: uint64(deleted.Samples), Notes: deleted.Notes}
	for _, example := range deleted.Examples {
		reply.Examples = append(reply.Examples, example.String())
	}
	return reply, nil
}

// deleteSeries is Prometheus's, whose end is included.
func (a *API) deleteSeries(c *call) error {
	// Prometheus ignores others, but a misspelled bound or a dry_run would then delete more than was meant.
	for name := range c.form {
		if name != "match[]" && name != "start" && name != "end" {
			return invalidParameter(name, errors.New("this route takes only match[], start and end"))
		}
	}
	span := downsample.Closed(c.orderedBounds())
	if _, err := a.deleteMatches(c.r.Context(), &c.params, c.form["match[]"], span, false); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

// deleteMatches does nothing if p has met a mistake.
func (a *API) deleteMatches(ctx context.Context, p *params, match []string, span downsample.Span, dryRun bool) (tsdb.Deleted, error) {
	if len(match) == 0 {
		p.reject("match[]", errors.New("at least one selector is required"))
	}
	selectors := a.parseSelectors(p, match)
	if p.err != nil {
		return tsdb.Deleted{}, p.err
	}
	return a.opts.Store.Delete(ctx, tsdb.Deletion{Selectors: selectors, Span: span, DryRun: dryRun})
}

// cleanTombstones answers when the deleted bytes are gone, which they would soon be anyway.
func (a *API) cleanTombstones(c *call) error {
	if err := a.opts.Store.Purge(c.r.Context()); err != nil {
		return ourFault(err)
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
