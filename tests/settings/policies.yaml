# Every key of a policy. Files like this one are in use, so never edit it: pin new keys in a file beside it.
kafka:
  server: kafka:9092
policies:
  - {group: ^payments, objective: 30s, window: 1m, labels: {tier: gold}}
  - {group: ^nightly-, objective: 26h, alerts: late}
  - {group: ^(ci|tmp)-, alerts: none, detail: topic}
  - {group: '^(?P<team>[a-z]+)[.-]'}
  - {topic: ^audit$, cluster: ^prod, tolerance: 5}
