rollups:
  - match: pageviews{demo="generated"}
    kind: event
    unique: [userId]
  - match: purchases{demo="generated"}
    kind: event
    unique: [userId]
