package api

func (a *API) serveBackup(surfaces) {}
