package opentsdb

import (
	"net/http"
	"strconv"
	"time"
)

// openTSDBVersion is the release whose writes Rollcall takes. Clients choose features by it.
const openTSDBVersion = "2.4.0"

// VersionHandler serves /api/version, which clients also ask to see whether the
// server is up. It has every key of OpenTSDB's answer. The date is in RFC 3339.
func VersionHandler(version, revision, date string) http.Handler {
	var built int64
	if t, err := time.Parse(time.RFC3339, date); err == nil {
		built = t.Unix()
	}
	answer := map[string]string{
		"version":          openTSDBVersion,
		"rollcall_version": version,
		"full_revision":    revision,
		"short_revision":   revision[:min(len(revision), 7)],
		"timestamp":        strconv.FormatInt(built, 10),
		"repo":             "rollcall",
		"repo_status":      "",
		"branch":           "",
		"user":             "",
		"host":             "",
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { respond(w, http.StatusOK, answer) })
}
