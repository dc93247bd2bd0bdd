# Every module is linted with this file, tests included.
version: "2"

run:
  tests: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exptostd
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - mirror
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    # Imports point one way:
    #   cmd > internal/server > internal/cluster > api > ingest, promql > tsdb > downsample
    # internal/pause is beneath them all. Tests may reach further, for fixtures and oracles.
    depguard:
      rules:
        downsample:
          files: ["${config-path}/downsample/**", "!$test"]
          list-mode: lax
          allow: [github.com/rollcall-tsdb/rollcall/downsample]
          deny:
            - { pkg: github.com/rollcall-tsdb/rollcall, desc: downsample imports nothing of ours }
            - { pkg: os$, desc: downsample does no I/O }
        tsdb:
          files: ["${config-path}/tsdb/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rollcall-tsdb/rollcall/downsample
            - github.com/rollcall-tsdb/rollcall/internal/pause
            - github.com/rollcall-tsdb/rollcall/tsdb
          deny:
            - { pkg: github.com/rollcall-tsdb/rollcall, desc: tsdb imports only downsample }
        ingest:
          files: ["${config-path}/ingest/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rollcall-tsdb/rollcall/downsample
            - github.com/rollcall-tsdb/rollcall/ingest
            - github.com/rollcall-tsdb/rollcall/internal/pause
            - github.com/rollcall-tsdb/rollcall/tsdb
          deny:
            - { pkg: github.com/rollcall-tsdb/rollcall, desc: ingest imports only tsdb and downsample }
        promql:
          files: ["${config-path}/promql/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rollcall-tsdb/rollcall/downsample
            - github.com/rollcall-tsdb/rollcall/promql
            - github.com/rollcall-tsdb/rollcall/tsdb
          deny:
            - { pkg: github.com/rollcall-tsdb/rollcall, desc: promql imports only tsdb and downsample }
        api:
          files: ["${config-path}/api/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rollcall-tsdb/rollcall/api
            - github.com/rollcall-tsdb/rollcall/downsample
            - github.com/rollcall-tsdb/rollcall/ingest
            - github.com/rollcall-tsdb/rollcall/promql
            - github.com/rollcall-tsdb/rollcall/tsdb
          deny:
            - { pkg: github.com/rollcall-tsdb/rollcall, desc: "api imports only ingest, promql, tsdb and downsample" }
        config:
          files: ["${config-path}/internal/config/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/rollcall-tsdb/rollcall/api/access
            - github.com/rollcall-tsdb/rollcall/downsample
            - github.com/rollcall-tsdb/rollcall/tsdb$
          deny:
            - { pkg: github.com/rollcall-tsdb/rollcall, desc: config imports only the packages whose settings it reads }
        server:
          files: ["$all", "!${config-path}/cmd/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/rollcall-tsdb/rollcall/internal/server, desc: only cmd imports the server }
        cluster:
          files: ["$all", "!${config-path}/internal/cluster/**", "!${config-path}/internal/server/**", "!${config-path}/bench/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/rollcall-tsdb/rollcall/internal/cluster, desc: only the server knows of the cluster }
            - { pkg: github.com/nats-io, desc: only the cluster knows of NATS }
        heavy-upstream:
          files: ["$all", "!${config-path}/bench/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/prometheus/prometheus/config, desc: &heavy "brings cloud SDKs into the binary; for tests only" }
            - { pkg: github.com/prometheus/prometheus/discovery, desc: *heavy }
            - { pkg: github.com/prometheus/prometheus/promql/promqltest, desc: *heavy }
            - { pkg: github.com/prometheus/prometheus/rules, desc: *heavy }
            - { pkg: github.com/prometheus/prometheus/scrape, desc: *heavy }
            - { pkg: github.com/prometheus/prometheus/storage/remote, desc: *heavy }
            - { pkg: github.com/prometheus/prometheus/tsdb$, desc: *heavy }
            - { pkg: github.com/prometheus/prometheus/util/teststorage, desc: *heavy }
            - { pkg: github.com/prometheus/prometheus/web, desc: *heavy }
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true

  exclusions:
    # Errors of Close and of printing to a terminal need no handling.
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/rollcall-tsdb/rollcall]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
