policies:
  - {objective: 5m, window: 2m}
