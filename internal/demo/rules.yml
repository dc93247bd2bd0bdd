rollups:
  - match: pageviews{demo="generated"}
    kind: event
    unique: [userId]
    exact: true # Retention sets one day's visitors against a week's, and sketches would blur that.
  - match: purchases{demo="generated"}
    kind: event
    unique: [userId]
