# The REST routes of the services. They are kept apart so that the .proto files
# import nothing but protobuf's own types.
type: google.api.Service
config_version: 3
http:
  rules:
    # admin.proto
    - selector: rollcall.v1.AdminService.Compact
      post: /v1/admin/compact
      body: "*"
    - selector: rollcall.v1.AdminService.DryRun
      post: /v1/admin/dry-run
      body: "*"
    - selector: rollcall.v1.AdminService.Delete
      post: /v1/admin/delete
      body: "*"
    - selector: rollcall.v1.AdminService.AcceptDamage
      post: /v1/admin/accept-damage
      body: "*"

    # backup.proto

    # partitions.proto
    - selector: rollcall.v1.PartitionService.ListPartitions
      get: /v1/partitions

    # query.proto
    - selector: rollcall.v1.QueryService.Query
      get: /v1/query
      additional_bindings:
        - {post: /v1/query, body: "*"}
    - selector: rollcall.v1.QueryService.QueryRange
      get: /v1/query-range
      additional_bindings:
        - {post: /v1/query-range, body: "*"}

    # export.proto

    # rollups.proto
    - selector: rollcall.v1.RollupService.GetRollups
      get: /v1/rollups
    - selector: rollcall.v1.RollupService.StreamRollups
      get: /v1/rollups/stream
    - selector: rollcall.v1.RollupService.MergeRollups
      post: /v1/rollups
      body: rollups

    # imports.proto
    - selector: rollcall.v1.ImportService.ListImports
      get: /v1/imports

    # status.proto
    - selector: rollcall.v1.StatusService.GetStatus
      get: /v1/status

    # write.proto
    - selector: rollcall.v1.WriteService.Write
      post: /v1/write
      body: "*"
    - selector: rollcall.v1.WriteService.WriteStream
      post: /v1/write/stream
      body: "*"
