// Package rollcallv1 is the messages, gRPC stubs and REST gateway of Rollcall's own
// API. go generate makes them from the proto folder; convert.go adds a few conversions.
package rollcallv1

import _ "embed" // for OpenAPI

//go:generate go -C ../../proto tool buf lint
//go:generate go -C ../../proto tool buf generate

// OpenAPI is the document that describes the REST routes, in JSON.
//
//go:embed rollcall.swagger.json
var OpenAPI []byte
