package api

func (a *API) serveImports(surfaces) {}
