# What the OpenAPI document says of the API as a whole. The first file gives it.
openapiOptions:
  file:
    - file: rollcall/v1/admin.proto
      option:
        info:
          title: Rollcall
          version: v1
          description: 'A failed request answers {"status": "error", "errorType": KIND, "error": MESSAGE}.'
        securityDefinitions:
          security:
            token:
              type: TYPE_API_KEY
              in: IN_HEADER
              name: Authorization
              description: Bearer TOKEN
        security:
          - securityRequirement:
              token: {}
