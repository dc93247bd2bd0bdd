version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: ..
    opt: module=github.com/rollcall-tsdb/rollcall
  - local: [go, tool, protoc-gen-go-grpc]
    out: ..
    opt: module=github.com/rollcall-tsdb/rollcall
  - local: [go, tool, protoc-gen-grpc-gateway]
    out: ..
    opt:
      - module=github.com/rollcall-tsdb/rollcall
      - grpc_api_configuration=http.yaml
      - omit_package_doc=true
  - local: [go, tool, protoc-gen-openapiv2]
    out: ../api/rollcallv1
    strategy: all
    opt:
      - grpc_api_configuration=http.yaml
      - openapi_configuration=openapi.yaml
      - allow_merge=true
      - merge_file_name=rollcall
      - disable_default_errors=true
