// Package web serves the web page, which is built from the TypeScript in the
// repository's web folder and committed here, so that building needs only Go.
//
// The files hold no data, so they need no token. The page gets all that it shows
// from the API, as any client does, and keeps its state in the URL's fragment.
package web

import (
	"bytes"
	"embed"
	"fmt"
	"net/http"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"github.com/zeebo/xxh3"
)

//go:embed static
var static embed.FS

// policy lets the page load only its own files and talk only to its own server.
// Trusted types make it an error to parse any text as HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Register serves the page at / and its files under /static/.
func Register(mux *http.ServeMux) {
	files, _ := static.ReadDir("static") // it is embedded
	for _, file := range files {
		pattern := "GET /static/" + file.Name()
		if file.Name() == "index.html" {
			pattern = "GET /{$}"
		}
		mux.Handle(pattern, gzhttp.GzipHandler(serve(file.Name())))
	}
}

func serve(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		content, _ := static.ReadFile("static/" + name) // it was listed
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Referrer-Policy", "no-referrer")
		// A browser asks each time, so that it never mixes the files of two versions.
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", fmt.Sprintf(`W/"%x"`, xxh3.Hash(content)))
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	}
}
