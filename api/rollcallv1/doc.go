// Package rollcallv1 is the messages, gRPC stubs and REST gateway of Rollcall's own
// API. All but this file is generated from the proto folder, by go generate.
package rollcallv1

import _ "embed" // for OpenAPI

//go:generate go -C ../../proto tool buf lint
//go:generate go -C ../../proto tool buf generate

// OpenAPI is the document that describes the REST routes, in JSON.
//
//go:embed rollcall.swagger.json
var OpenAPI []byte
