version: v2
lint:
  use: [STANDARD]
  except:
    # A call and its streaming twin take the same messages.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
