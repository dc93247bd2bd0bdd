package api

func (a *API) serveExport(surfaces) {}
